// Which of a tensor's fields a refusal is about. The server names only the operand.

const CLUES = [
  [/^is TENSOR_\w+;|needs a type/, "type"],
  [/scale (\S+) and zero_point .* must have scale \1 and/, "zero_point"],
  [/\b(channel|block)_(scales|zero_points|dim|size)\b/],
  [/\bzero.point\b/, "zero_point"],
  [/\bscale\b/, "scale"],
  [/\b(values|elements? \d|box \d)/, "values"],
  [/\b(shape|rank|dimension|length|depth|size|broadcast|declared as)\b/, "shape"],
];

/** The field of the first clue in the detail, if it has any. */
export function fieldAtFault(detail, operand) {
  // An operand may itself be called `scale` or `shape`.
  const cause = detail.replace(/^\w+: (\w+\[.*?\]: )?/, "").replace(`\`${operand}\` `, "");
  const found = CLUES.map(([clue, field]) => [cause.match(clue), field]).filter(([match]) => match);
  const [match, field] = found.sort(([a], [b]) => a.index - b.index)[0] ?? [];
  return field ?? match?.[0];
}
