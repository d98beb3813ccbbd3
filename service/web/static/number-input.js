// Numbers as people type them. What is no number stays text, for the server to refuse.

import { sizeOf } from "./elements.js";
import { exactly } from "./text.js";

function parseNumber(word) {
  if (/^[+-]?\d{16,}$/.test(word)) return BigInt(word);
  if (/^[+-]?inf(inity)?$/i.test(word)) return word[0] === "-" ? "-Infinity" : "Infinity";
  if (/^(true|false)$/i.test(word)) return word.length === 4;
  if (/^nan$/i.test(word)) return "NaN";
  return Number.isFinite(Number(word)) ? Number(word) : word;
}

export const parseOne = (text) => (text.trim() ? parseNumber(text.trim()) : undefined);

export function parseList(text, separators = /[\s,;[\]]+/) {
  const words = text.split(separators).filter(Boolean);
  return words.length ? words.map(parseNumber) : undefined;
}

export const parseShape = (text) =>
  parseList(text, /[\s,x×()[\]]+/) ?? (text.trim() ? [] : undefined);

export const asList = (numbers = []) => [numbers].flat().map(exactly).join(", ");

/** A line for each row of an image or a matrix, in aligned columns. */
export function asLines(elements, shape) {
  const endsInChannels = shape.length === 4 && shape[3] <= 4;
  const perLine = Math.max(1, sizeOf(shape.slice(endsInChannels ? 2 : -1)));
  const words = elements.map((x) => exactly(typeof x === "boolean" ? Number(x) : x));
  const width = words.reduce((most, word) => Math.max(most, word.length), 0);
  return words
    .map((word, i) => (i ? (i % perLine ? " " : "\n") : "") + word.padStart(width))
    .join("");
}
