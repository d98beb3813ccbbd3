// A photo, as the server takes it and as the page shows it, with boxes and masks over it.

import { Refusal } from "./api.js";
import { html } from "./dom.js";
import { elementsOf } from "./elements.js";
import { inkOn, paint } from "./heatmap.js";

const SIGNATURES = ["\xff\xd8\xff", "\x89PN"]; // of JPEG and PNG
const [WIDEST, TALLEST] = [560, 420];
const COLOURS = [
  [0, 200, 120],
  [255, 80, 110],
  [60, 140, 255],
  [255, 200, 0],
  [190, 90, 255],
  [0, 210, 230],
  [255, 130, 30],
  [170, 220, 40],
  [255, 140, 220],
  [150, 110, 70],
];

export const colourOf = (index) => COLOURS[index % COLOURS.length];
export const className = ({ index, label }) =>
  label ?? (index === null ? "object" : `class ${index}`);

function drawn(bitmap, width, height) {
  const canvas = html("canvas", { width, height });
  const context = canvas.getContext("2d");
  context.imageSmoothingQuality = "high";
  context.drawImage(bitmap, 0, 0, width, height);
  return canvas;
}

/** The server reads JPEG and PNG. Whatever else the browser can read goes to it as a PNG. */
export async function opened(file) {
  const bitmap = await createImageBitmap(file).catch(() => {
    throw new Refusal(
      `This browser cannot read ${file.name} as a picture, and it is no .npy or .bin file.`,
    );
  });
  const start = String.fromCharCode(...new Uint8Array(await file.slice(0, 3).arrayBuffer()));
  if (SIGNATURES.includes(start)) return { bitmap, upload: file };
  const png = await new Promise((done) => drawn(bitmap, bitmap.width, bitmap.height).toBlob(done));
  return { bitmap, upload: new File([png], file.name) };
}

export function photoFrame({ bitmap }, ...overlays) {
  const zoom = Math.min(WIDEST / bitmap.width, TALLEST / bitmap.height);
  const [width, height] = [bitmap.width, bitmap.height].map((size) => Math.ceil(size * zoom));
  return html(
    "div",
    { class: "photo", role: "img", "aria-label": "The photo", style: { width: `${width}px` } },
    drawn(bitmap, 2 * width, 2 * height), // for a dense screen
    overlays,
  );
}

export function boxOverlay(box) {
  const [left, top, right, bottom] = box.corners.map((x) => 100 * Math.min(Math.max(x, 0), 1));
  const colour = colourOf(box.index ?? 0);
  const style = {
    inset: `${top}% ${100 - right}% ${100 - bottom}% ${left}%`,
    borderColor: paint(colour),
  };
  const tag = html(
    "span",
    { style: { background: paint(colour), color: inkOn(colour) } },
    `${className(box)}: ${Number(box.score).toFixed(2)}`,
  );
  // The tag stays on the photo.
  const place = `${top < 7 ? "inside" : ""} ${left > 60 ? "leftward" : ""}`;
  return html("div", { class: `found ${place}`, style }, tag);
}

/** `colours` maps a class to its colour. One that it lacks is left clear. */
export function maskOverlay(classes, colours) {
  const [height, width] = classes.shape;
  const image = new ImageData(width, height);
  elementsOf(classes).forEach((index, i) => {
    if (colours.has(index)) image.data.set([...colours.get(index), 150], 4 * i);
  });
  const canvas = html("canvas", { class: "mask", width, height });
  canvas.getContext("2d").putImageData(image, 0, 0);
  return canvas;
}
