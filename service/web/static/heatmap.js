// Tensors as numbers on a heat map.

import { fill, html, labelled, scroller } from "./dom.js";
import { elementsOf, extent, sizeOf, toReal } from "./elements.js";
import { exactly, number, operandText } from "./text.js";

const RAMP = [
  [244, 248, 253],
  [190, 215, 242],
  [110, 165, 224],
  [43, 102, 184],
  [18, 48, 107],
];
const NOT_FINITE = [255, 214, 153];
const MOST_PLANES = 8;
const MOST_CELLS = 600; // in a table; a larger plane is a picture
const WIDEST_PICTURE = 4096;

/** Gives each element its colour, as [red, green, blue]. */
export function shading([low, high], ramp = RAMP) {
  return (element) => {
    const value = Number(element);
    if (!Number.isFinite(value)) return NOT_FINITE;
    const along = (high > low ? (value - low) / (high - low) : 0) * (ramp.length - 1);
    const stop = Math.min(Math.floor(along), ramp.length - 2);
    return ramp[stop].map((c, i) => Math.round(c + (ramp[stop + 1][i] - c) * (along - stop)));
  };
}

export const paint = (colour) => `rgb(${colour})`;
export const inkOn = ([red, green, blue]) =>
  0.3 * red + 0.59 * green + 0.11 * blue > 125 ? "#0b1220" : "#fff";

export function legend([low, high], ramp = RAMP) {
  const bar = html("i", { style: { background: `linear-gradient(90deg, ${ramp.map(paint)})` } });
  return high > low && html("p", { class: "ramp" }, number(low), bar, number(high));
}

/** One pixel a cell. `at(row, column)` gives an element. */
export function picture(rows, columns, at, shade, label, side = 320) {
  const canvas = html("canvas", { width: columns, height: rows, role: "img", "aria-label": label });
  const image = new ImageData(columns, rows);
  image.data.fill(255);
  for (let i = 0; i < rows * columns; i++)
    image.data.set(shade(at(Math.floor(i / columns), i % columns)), 4 * i);
  canvas.getContext("2d").putImageData(image, 0, 0);
  canvas.className = "picture";
  // No cell may get less than a pixel, or it could vanish.
  const zoom = Math.max(side / Math.max(rows, columns), 1);
  canvas.style.width = `${Math.max(columns * zoom, side / 8)}px`;
  canvas.style.height = `${Math.max(rows * zoom, side / 8)}px`;
  canvas.addEventListener("pointermove", ({ offsetX, offsetY }) => {
    const along = (offset, length, size) =>
      Math.min(Math.max(Math.floor((offset / length) * size), 0), size - 1);
    const [row, column] = [
      along(offsetY, canvas.clientHeight, rows),
      along(offsetX, canvas.clientWidth, columns),
    ];
    canvas.title = `row ${row}, column ${column}: ${exactly(at(row, column))}`;
  });
  return scroller(label, canvas);
}

function cells(rows, columns, at, shade, label, operand) {
  const cell = (element) => {
    const style = { background: paint(shade(element)), color: inkOn(shade(element)) };
    const real = operand.scale && html("small", {}, ` = ${number(toReal(element, operand), 5)}`);
    return html("td", { style }, exactly(element), real || null);
  };
  const row = (_, y) =>
    html(
      "tr",
      {},
      Array.from({ length: columns }, (_, x) => cell(at(y, x))),
    );
  return scroller(label, html("table", { class: "heat" }, Array.from({ length: rows }, row)));
}

/** The axes that run down and across: an image's height and width, or else the last two. */
function planeAxes(shape, nchw) {
  const isImage = shape.length === 4 && !nchw && shape[1] * shape[2] > 1;
  return isImage ? [1, 2] : [shape.length - 2, shape.length - 1];
}

export const tensorHeading = (name, operand) =>
  html(
    "h3",
    {},
    html("span", { class: "name" }, name),
    " ",
    html("small", {}, operandText(operand)),
  );

export function tensorView(name, operand, { nchw = false } = {}) {
  const elements = elementsOf(operand);
  const shape = operand.shape ?? [1];
  const heading = tensorHeading(name, operand);
  if (!elements.length)
    return html("div", { class: "tensor" }, heading, html("p", { class: "hint" }, "It is empty."));

  const [down, across] = planeAxes(shape, nchw);
  const strides = shape.map((_, axis) => sizeOf(shape.slice(axis + 1)));
  const others = [...shape.keys()].filter(
    (axis) => axis !== down && axis !== across && shape[axis] > 1,
  );
  const range = extent(elements);
  const shade = shading(range);

  function plane(indices) {
    const start = others.reduce((sum, axis, i) => sum + indices[i] * strides[axis], 0);
    const at = (row, column) =>
      elements[start + row * (strides[down] ?? 0) + column * strides[across]];
    const place = shape.map((_, axis) =>
      axis === down || axis === across ? ":" : (indices[others.indexOf(axis)] ?? 0),
    );
    const [rows, columns] = [shape[down] ?? 1, shape[across]].map((size) =>
      Math.min(size, WIDEST_PICTURE),
    );
    const isCut = rows * columns < (shape[down] ?? 1) * shape[across];
    const label = `[${place.join(", ")}]${isCut ? `, the first ${rows}×${columns}` : ""}`;
    const content = [rows, columns, at, shade, `${name} ${label}`];
    const drawn = rows * columns > MOST_CELLS ? picture(...content) : cells(...content, operand);
    const caption = (others.length > 0 || isCut) && html("figcaption", {}, label);
    return html("figure", {}, drawn, caption);
  }

  const [least, most] = range.map((element) => number(toReal(element, operand)));
  const meaning =
    operand.scale > 0 &&
    html(
      "p",
      { class: "hint" },
      `The stored elements stand for real numbers from ${least} to ${most}.`,
    );

  const sizes = others.map((axis) => shape[axis]);
  const planes = html("div", { class: "planes" });
  let pickers = null;
  if (sizeOf(sizes) <= MOST_PLANES) {
    const indicesOf = (n) =>
      sizes.map((size, i) => Math.floor(n / sizeOf(sizes.slice(i + 1))) % size);
    fill(
      planes,
      Array.from({ length: sizeOf(sizes) }, (_, n) => plane(indicesOf(n))),
    );
  } else {
    const chosen = (input) => Math.min(Math.max(Math.trunc(input.value) || 0, 0), input.max);
    const oninput = () => fill(planes, plane(inputs.map(chosen)));
    const inputs = sizes.map((size) =>
      html("input", { type: "number", min: 0, max: size - 1, value: 0, oninput }),
    );
    pickers = html(
      "div",
      { class: "row" },
      inputs.map((x, i) => labelled(`Axis ${others[i]} (0 to ${x.max})`, x)),
    );
    oninput();
  }
  return html("div", { class: "tensor" }, heading, pickers, planes, legend(range), meaning);
}
