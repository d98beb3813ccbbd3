// What an input's elements stand for, and what they were before their type changed.

import { fill, html } from "./dom.js";
import { elementsOf, sizeOf, toReal } from "./elements.js";
import { exactly, number } from "./text.js";

const MOST_LISTED = 12;

const isScaled = ({ scale, channel_scales, block_scales }) =>
  scale > 0 || Boolean(channel_scales ?? block_scales);

/** The scale and the zero point of the element at a flat position. */
function quantizationAt(operand, position) {
  if (operand.scale) return operand;
  const { shape = [], block_size, block_dim } = operand;
  const per = operand.block_scales ? "block" : "channel";
  const along = (axis) => Math.floor(position / sizeOf(shape.slice(axis + 1))) % shape[axis];
  const inBlocks = (index, size, axis) => {
    const width = axis === block_dim ? block_size : 1;
    return index * Math.ceil(size / width) + Math.floor(along(axis) / width);
  };
  const index = per === "block" ? shape.reduce(inBlocks, 0) : along(operand.channel_dim);
  const scale = operand[`${per}_scales`][index] ?? NaN;
  return { scale, zero_point: operand[`${per}_zero_points`]?.[index] };
}

function listed(operand) {
  const elements = elementsOf(operand);
  const word = (element, i) =>
    isScaled(operand) ? number(toReal(element, quantizationAt(operand, i))) : exactly(element);
  const more = elements.length > MOST_LISTED ? " …" : "";
  return elements.slice(0, MOST_LISTED).map(word).join(" ") + more;
}

const line = (kind, words, operand) =>
  html("p", { class: kind }, words, " ", html("code", {}, listed(operand)));

/** `set(original, rounding)` takes what the server said, and `set()` forgets it after an edit. */
export function conversionNote(read) {
  const note = { element: html("div", { class: "conversion" }), set };

  function set(original, rounding) {
    Object.assign(note, { original, rounding });
    const operand = read();
    if (!operand) return fill(note.element);
    const hasScale = operand.values && isScaled(operand);
    // A bias or a pad value counts in steps of another operand's scale.
    const isCounted = original && !hasScale && !rounding && listed(original) !== listed(operand);
    fill(
      note.element,
      hasScale && line("hint", "Stands for", operand),
      isCounted && line("hint", "Stands for", original),
      rounding &&
        line("moved", `Rounded to fit this type, by up to ${number(rounding, 3)}, from`, original),
    );
  }

  return note;
}
