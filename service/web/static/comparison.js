// The view "Compare with a device".

import { errorNote, latestOnly } from "./api.js";
import { button, download, embedded, fill, html, labelled, select } from "./dom.js";
import { EMPTY, dropZone, kindOf, unusedNote } from "./drop.js";
import { modelChooser } from "./model-chooser.js";
import { reportView } from "./report.js";
import { count } from "./text.js";

const DUMP = {
  title: "Drop the device's dump",
  hint: "An .npz or a .zip, or a folder of .npy, .bin or .raw files.",
  noun: "files",
  folders: true,
};
const INTRODUCTION =
  "Each layer is recomputed from the device's own inputs to it, so rounding cannot pile up and hide a" +
  " fault. The dump holds the model's inputs and the device's tensors, each named by its index or name.";

/** The file that `opserve compare --html` writes. The page came with a blank one. */
function reportFile(data) {
  const [start, middle, end] = embedded("data").report;
  const title = html("title", {}, data.model).innerHTML;
  const json = JSON.stringify(data).replaceAll("<", "\\u003c");
  return new Blob([start, title, middle, json, end], { type: "text/html" });
}

/** Only the server can cut a layer out of the model, so this asks it. */
function reproducer(model, fields, operation) {
  const status = html("span");
  const latest = latestOnly(status);
  function save() {
    fill(status, "Preparing it…");
    latest(
      async () => (await model.ask("compare", { ...fields, reproduce: operation })).blob(),
      (request) => {
        download(`operation-${operation}.json`, request);
        fill(status);
      },
      (error) => fill(status, errorNote(error)),
    );
  }
  const control = button("Save a request that reproduces it", save);
  return html("div", { class: "row saving" }, control, status);
}

export function comparisonView() {
  const introduction = html("p", { class: "lead" }, INTRODUCTION);
  const [notice, area] = [html("div"), html("div", { class: "result" }, introduction)];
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
  let [model, dump] = [null, []];

  /** A model and its dump may be dropped together, on either zone. */
  const receiver = (isModelZone) => (files) => {
    const [file, ...spare] = files.filter((each) => kindOf(each) === "model");
    const isOddModel =
      isModelZone && files.length === 1 && !/\.(npz|zip|npy)$/i.test(files[0].name);
    const chosen = file ?? (isOddModel ? files[0] : null);
    const others = files.filter((each) => each !== chosen && !spare.includes(each));
    if (others.length || !(chosen || isModelZone)) dumpZone.show((dump = others));
    fill(notice, files.length ? unusedNote(spare, "This takes one model.") : errorNote(EMPTY));
    chosen ? chooser.upload(chosen) : run();
  };
  const dumpZone = dropZone(DUMP, receiver(false));
  const chooser = modelChooser("compare", receiver(true), (chosen) => {
    model = chosen;
    run();
  });

  function run() {
    const fields = { dump, layout: layout.value, precision: precision.value };
    const compare = async () => model && dump.length && (await model.ask("compare", fields)).json();
    fill(area);
    fill(saver);
    latest(compare, show, (error) => fill(area, errorNote(error)));

    function show(report) {
      if (!report) return fill(area, introduction);
      const actions = ({ fault, operation }) => fault && reproducer(model, fields, operation);
      const names = {
        model: model.name,
        dump: dump.length > 1 ? count(dump.length, "file") : dump[0].name,
      };
      fill(area, reportView(report, actions));
      fill(
        saver,
        button("Save the report", () => download("report.html", reportFile({ report, ...names }))),
      );
      area.firstChild.scrollIntoView({ block: "nearest" });
    }
  }

  const content = [
    html("div", { class: "zones" }, chooser.zone, dumpZone.element),
    chooser.stored,
    notice,
    html(
      "div",
      { class: "row heading" },
      chooser.signatures,
      labelled("Layout of raw files", layout),
      labelled("The device's floats", precision),
      saver,
    ),
    area,
  ];
  return { content, open: chooser.open, place: chooser.place };
}
