// JSON that keeps the digits of 64-bit integers, as BigInts.

const STRING_OR_NUMBER = /"(?:[^"\\]|\\.)*"|-?\d[\d.eE+-]*/g;
const LONG_INTEGER = /^-?\d{16,}$/;

/** Keeps -0 too, which JSON.stringify does not. Breaks lines past `width`. */
export function toJson(value, { width = Infinity, words = {} } = {}, indent = "") {
  if (Object.is(value, -0)) return "-0.0";
  if (typeof value === "string") return JSON.stringify(value);
  if (value === null || typeof value !== "object") return words[value] ?? String(value);
  const isList = Array.isArray(value);
  const entries = Object.entries(value).filter(([, item]) => item !== undefined);
  const inner = `${indent}  `;
  const items = entries.map(
    ([key, item]) =>
      (isList ? "" : `${JSON.stringify(key)}: `) + toJson(item, { width, words }, inner),
  );
  const [open, close] = isList ? "[]" : "{}";
  const line = open + items.join(", ") + close;
  const isNumbers = isList && value.every((item) => typeof item !== "object");
  if (isNumbers || (line.length + indent.length <= width && !line.includes("\n"))) return line;
  return `${open}\n${inner}${items.join(`,\n${inner}`)}\n${indent}${close}`;
}

export function fromJson(text) {
  JSON.parse(text); // so that an error gives a position in the text as it is
  const wrap = (token) => (LONG_INTEGER.test(token) ? `{"#": "${token}"}` : token);
  const unwrap = (_, value) => (typeof value?.["#"] === "string" ? BigInt(value["#"]) : value);
  return JSON.parse(text.replace(STRING_OR_NUMBER, wrap), unwrap);
}
