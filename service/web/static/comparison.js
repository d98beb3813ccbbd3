// The view "Compare with a device".

import { errorNote, latestOnly, request, send } from "./api.js";
import { button, download, fill, html, labelled, select } from "./dom.js";
import { MODEL, dropZone, formOf } from "./drop.js";
import { reportView } from "./report.js";

const DUMP = {
  title: "Drop the device's dump",
  hint: "An .npz or a .zip, or a folder of .npy, .bin or .raw files.",
  noun: "files",
  many: true,
};
const INTRODUCTION =
  "Each layer is recomputed from the device's own inputs to it, so rounding cannot pile up and hide a" +
  " fault. The dump holds the model's inputs and the device's tensors, each named by its index or name.";

function saving(text, name, fields) {
  const status = html("span");
  const latest = latestOnly(status);
  function save() {
    fill(status, "Preparing it…");
    latest(
      async () => download(name, await (await send("/v1/compare", formOf(fields))).blob()),
      () => fill(status),
      (error) => fill(status, errorNote(error)),
    );
  }
  return html("div", { class: "row saving" }, button(text, save), status);
}

/** `chosen.model` is the file that this view shares with the inspection. */
export function comparisonView(chosen) {
  const area = html("div", { class: "result" }, html("p", { class: "lead" }, INTRODUCTION));
  const saver = html("div", { class: "last" });
  const latest = latestOnly(area);
  const option = (choices) => select([["", "work it out"], ...choices], "", { onchange: run });
  const [layout, precision] = [
    option([
      ["nhwc", "NHWC"],
      ["nchw", "NCHW"],
    ]),
    option(["float32", "float16", "bfloat16"]),
  ];
  let [shown, dump] = [undefined, []];

  /** A model and its dump may be dropped together, on either zone. */
  const receiver = (isModelZone) => (files) => {
    const model =
      files.find((file) => /\.(tflite|onnx)$/i.test(file.name)) ?? (isModelZone ? files[0] : null);
    const others = files.filter((file) => file !== model);
    if (model) chosen.model = model;
    if (others.length) dumpZone.show((dump = others));
    run();
  };
  const [modelZone, dumpZone] = [dropZone(MODEL, receiver(true)), dropZone(DUMP, receiver(false))];

  function run() {
    shown = chosen.model;
    if (shown) modelZone.show([shown]);
    if (!shown || !dump.length) return;
    const fields = { model: shown, dump, layout: layout.value, precision: precision.value };
    const reproducer = ({ fault, operation }) =>
      fault &&
      saving("Save a request that reproduces it", `operation-${operation}.json`, {
        ...fields,
        reproduce: operation,
      });
    fill(area);
    fill(saver);
    latest(
      () => request("/v1/compare", formOf(fields)),
      (report) => {
        fill(area, reportView(report, reproducer));
        fill(saver, saving("Save the report", "report.html", { ...fields, format: "html" }));
      },
      (error) => fill(area, errorNote(error)),
    );
  }

  const content = [
    html("div", { class: "zones" }, modelZone.element, dumpZone.element),
    html(
      "div",
      { class: "row heading" },
      labelled("Layout of raw files", layout),
      labelled("The device's floats", precision),
      saver,
    ),
    area,
  ];
  return { content, open: () => chosen.model !== shown && run() };
}
