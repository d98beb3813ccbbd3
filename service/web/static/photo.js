// Running a model on a photo, which the browser decodes and resizes.

import { Refusal, errorNote, latestOnly, request } from "./api.js";
import { card, fill, html, labelled, select, table } from "./dom.js";
import { dropZone, formOf } from "./drop.js";
import { arrayType, elementsOf, fromReal, isFloat, sizeOf, toReal } from "./elements.js";
import { tensorView } from "./heatmap.js";
import { toJson } from "./snippets.js";
import { PROFILES, number } from "./text.js";

const RANGES = [
  ["0:1", "0 to 1"],
  ["-1:1", "−1 to 1"],
  ["0:255", "0 to 255"],
];
const OPEN_SIDE = 224; // for a height or a width that the model leaves open
const MOST_ELEMENTS = 2 ** 24;
const TOP = 5;

/** How an input holds a picture, or null if it cannot. */
function layoutOf({ type, shape }) {
  if (!arrayType(type) || !(shape.length === 3 || (shape.length === 4 && (shape[0] ?? 1) === 1)))
    return null;
  const [a, b, c] = shape.slice(-3);
  const isColour = (size) => [1, 3, 4].includes(size);
  let sizes = [a, b, c ?? 3];
  const isPlanar = shape.length === 4 && (isColour(a) ? !isColour(c) : !isColour(sizes[2]));
  if (isPlanar) sizes = [b, c, a];
  else if (shape.length === 3 && a === 1 && !isColour(c)) sizes = [b, c, 1]; // a batch of one, in gray
  const [height, width, channels] = sizes.map((size) => size ?? OPEN_SIDE);
  const fits =
    isColour(channels) && height > 1 && width > 1 && height * width * channels <= MOST_ELEMENTS;
  const filled = shape.map(
    (size, axis) =>
      size ??
      (shape.length - axis === 4 ? 1 : !isPlanar && axis === shape.length - 1 ? 3 : OPEN_SIDE),
  );
  return fits ? { height, width, channels, isPlanar, shape: filled } : null;
}

async function resized(file, { height, width }) {
  const bitmap = await createImageBitmap(file).catch(() => {
    throw new Refusal(`This browser cannot read ${file.name} as a picture.`);
  });
  const canvas = html("canvas", {
    width,
    height,
    class: "seen",
    role: "img",
    "aria-label": "What the model sees",
  });
  const context = canvas.getContext("2d");
  context.imageSmoothingQuality = "high";
  context.drawImage(bitmap, 0, 0, width, height);
  return canvas;
}

function pixelsOf(canvas, { height, width, channels, isPlanar }) {
  const { data } = canvas.getContext("2d").getImageData(0, 0, width, height);
  const area = height * width;
  return Array.from({ length: area * channels }, (_, i) => {
    const [pixel, channel] = isPlanar
      ? [i % area, Math.floor(i / area)]
      : [Math.floor(i / channels), i % channels];
    const at = (offset) => data[4 * pixel + offset];
    return channels === 1 ? Math.round(0.299 * at(0) + 0.587 * at(1) + 0.114 * at(2)) : at(channel);
  });
}

/** Without a range, the elements are the pixels themselves, less 128 if they are signed bytes. */
function converter(input, range) {
  if (!range) return (pixel) => pixel - (arrayType(input.type) === Int8Array ? 128 : 0);
  const [low, high] = range.split(":").map(Number);
  return (pixel) => fromReal(Math.fround(low + (pixel * (high - low)) / 255), input);
}

function zeros(input) {
  const shape = input.shape.length ? input.shape.map((size) => size ?? 1) : [1];
  if (sizeOf(shape) > MOST_ELEMENTS)
    throw new Refusal(`The input ${input.name} is too large to make up.`);
  return { shape, values: Array(sizeOf(shape)).fill(input.zero_point ?? 0) };
}

/** Base64 where JavaScript has the element type, since a list is many times larger. */
function operand({ type, scale, zero_point }, { shape, values }) {
  if (/FLOAT16|64/.test(type)) return { type, shape, values };
  const raw = new Uint8Array(arrayType(type).from(values).buffer);
  let text = "";
  for (let i = 0; i < raw.length; i += 8192)
    text += String.fromCharCode(...raw.subarray(i, i + 8192));
  return { type, shape, scale, zero_point, data: btoa(text) };
}

function topClasses(output, labels) {
  const scores = Array.from(elementsOf(output), (element) => toReal(element, output));
  if (scores.length < 2 || !output.shape.includes(scores.length)) return null;
  const best = [...scores.keys()].sort((a, b) => scores[b] - scores[a]).slice(0, TOP);
  // Some models put a background class before those that label files list.
  const skipped = scores.length === labels.length + 1 ? 1 : 0;
  const meter = (i) =>
    html("i", {
      class: "meter",
      style: { width: `${100 * Math.max(scores[i] / Math.max(scores[best[0]], 1), 0)}%` },
    });
  const columns = [
    ["Index", (i) => i, "number"],
    labels.length > 0 && ["Label", (i) => labels[i - skipped]],
    ["Value", (i) => number(scores[i]), "number"],
    [html("span", { class: "unseen" }, "As a bar"), meter, "bar"],
  ];
  return table("The highest values", columns.filter(Boolean), best);
}

export function photoCard(model, inputs) {
  const input = inputs.find(layoutOf);
  if (!input)
    return card(
      "Run it on a photo",
      html("p", { class: "hint" }, "None of its inputs has the shape of a picture."),
    );
  const layout = layoutOf(input);
  let [photo, labels] = [null, []];
  const range = select(
    isFloat(input.type) ? RANGES : [["", "the stored elements"], ...RANGES],
    "",
    { onchange: run },
  );
  const arithmetic = select([["", "the model's default"], ...PROFILES], "", { onchange: run });
  const result = html("div", { class: "result outputs" });
  const latest = latestOnly(result);

  async function execute() {
    const canvas = await resized(photo, layout);
    const picture = {
      shape: layout.shape,
      values: pixelsOf(canvas, layout).map(converter(input, range.value)),
    };
    const body = {
      inputs: inputs.map((x) => operand(x, x === input ? picture : zeros(x))),
      arithmetic: arithmetic.value || undefined,
    };
    return [canvas, await request("/v1/execute", formOf({ model, request: toJson(body) }))];
  }

  function show([canvas, { outputs }]) {
    const caption = `Resized to ${layout.width}×${layout.height}${inputs.length > 1 ? "; the other inputs are 0" : ""}`;
    const views = Object.entries(outputs).map(([name, output]) => {
      const view = tensorView(name, output, { nchw: layout.isPlanar });
      view.firstChild.after(topClasses(output, labels) ?? "");
      return view;
    });
    fill(
      result,
      html("figure", {}, canvas, html("figcaption", {}, caption)),
      html("div", {}, views),
    );
  }

  function run() {
    if (photo) latest(execute, show, (error) => fill(result, errorNote(error)));
  }

  const photoZone = dropZone(
    { title: "Drop a photo", hint: "PNG, JPEG or WebP.", noun: "a photo", accept: "image/*" },
    ([file]) => {
      photoZone.show([(photo = file)]);
      run();
    },
  );
  const labelZone = dropZone(
    { title: "Drop labels", hint: "Optional: one on each line.", noun: "labels" },
    async ([file]) => {
      labels = (await file.text()).trimEnd().split(/\r?\n/);
      labelZone.show([file]);
      run();
    },
  );
  return card(
    "Run it on a photo",
    html("div", { class: "zones" }, photoZone.element, labelZone.element),
    html(
      "div",
      { class: "row" },
      labelled("Pixels become", range),
      labelled("Arithmetic", arithmetic),
    ),
    result,
  );
}
