// Numbers, types and prose as people read them.

import { embedded, html, scroller } from "./dom.js";

// Every profile, and that of a call which names none.
export const { PROFILES, CALL_PROFILE } = embedded("profiles");

export function number(value, digits = 4) {
  if (typeof value !== "number" || !Number.isFinite(value)) return String(value);
  if (Number.isInteger(value) && Math.abs(value) < 1e10) return String(value);
  const rounded = Number(value.toPrecision(digits));
  const size = Math.abs(rounded);
  return size < 1e-3 || size >= 1e7 ? rounded.toExponential() : String(rounded);
}

/** The shortest digits that read back as the same element. */
export function exactly(value) {
  if (Object.is(value, -0)) return "-0";
  if (typeof value !== "number" || Number.isInteger(value) || Math.fround(value) !== value) {
    return String(value);
  }
  let digits = 1;
  while (Math.fround(Number(value.toPrecision(digits))) !== value) digits++;
  return number(value, digits);
}

export const count = (n, noun) => `${n.toLocaleString("en")} ${noun}${n === 1 ? "" : "s"}`;

export function bytes(size) {
  const power = Math.min(3, Math.floor(Math.log2(size || 1) / 10));
  return `${number(size / 1024 ** power, 3)} ${["bytes", "KiB", "MiB", "GiB"][power]}`;
}

export const shapeText = (shape) => (shape?.length ? shape.map((n) => n ?? "?").join("×") : "");
export const typeText = (type) => (type ?? "").replace("TENSOR_", "").toLowerCase();
export const levelText = (level) => (level ? `feature level ${level}` : "outside NNAPI");

export function scaleText({ scale, zero_point, channel_scales }) {
  if (channel_scales) return count(channel_scales.length, "scale");
  return scale ? `scale ${number(scale)}, zero point ${zero_point}` : "";
}

export const operandText = (operand) =>
  [`${typeText(operand.type)} ${shapeText(operand.shape)}`.trim(), scaleText(operand)]
    .filter(Boolean)
    .join(", ");

/** Text in which `backticks` mark code. */
export const inline = (text) =>
  text.split("`").map((part, i) => (i % 2 ? html("code", {}, part) : part));

/** It may also have **bold words**. */
const paragraph = (text) =>
  html(
    "p",
    {},
    text.split(/\*\*(\w[^*`]*)\*\*/).map((part, i) => (i % 2 ? html("b", {}, part) : inline(part))),
  );

/** The Markdown that declarations use: paragraphs, lists, tables and indented formulas. */
export function prose(text) {
  return text.split("\n\n").map((block) => {
    if (block.startsWith("    ")) return html("pre", { tabindex: 0 }, block.replace(/^ {4}/gm, ""));
    if (block.startsWith("- ")) {
      return html(
        "ul",
        {},
        block
          .split(/^- /m)
          .slice(1)
          .map((item) => html("li", {}, inline(item))),
      );
    }
    if (!block.startsWith("|")) return paragraph(block);
    const [head, , ...body] = block.split("\n").map((line) => line.split("|").slice(1, -1));
    const row = (tag) => (cells) =>
      html(
        "tr",
        {},
        cells.map((cell) => html(tag, {}, inline(cell))),
      );
    return scroller(
      "Table",
      html("table", { class: "list wraps" }, row("th")(head), body.map(row("td"))),
    );
  });
}
