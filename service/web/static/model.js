// The view "Inspect a model": what it is, a run of it, and its layers.

import { errorNote, latestOnly } from "./api.js";
import { fill, html } from "./dom.js";
import { EMPTY, kindOf, unusedNote } from "./drop.js";
import { layersCard, overviewCard } from "./inspection.js";
import { modelChooser } from "./model-chooser.js";
import { runCard } from "./run.js";

const WHAT_IT_TAKES =
  "This takes one model, one photo, one file of labels, and a tensor for each input.";

/** Sorts files that came together. With `seeksModel`, one of no known kind may be the model. */
function byKind(files, seeksModel) {
  const of = (kind) => files.filter((file) => kindOf(file) === kind);
  const model = of("model")[0] ?? (seeksModel ? of(undefined)[0] : undefined);
  const [photo, labels, tensors] = [of("photo")[0], of("labels")[0], of("tensor")];
  const spare = files.filter((file) => ![model, photo, labels, ...tensors].includes(file));
  return { model, inputs: { photo, labels, tensors }, spare };
}

export function modelView() {
  const [notice, area] = [html("div"), html("div", { class: "result" })];
  const latest = latestOnly(area);
  const chooser = modelChooser("model", (files) => receive(files, true), inspect);
  let runner = null;
  let waiting = []; // files that came before the model was there to take them
  let lastPhoto; // which the next model takes too

  function receive(files, seeksModel = false) {
    const { model } = byKind(files, seeksModel);
    waiting = [...files.filter((file) => file !== model), ...waiting];
    fill(notice, !files.length && errorNote(EMPTY));
    if (model) chooser.upload(model);
    else if (runner) passToRunner();
    else if (files.length) {
      const names = waiting.map(({ name }) => name).join(", ");
      fill(notice, html("p", { role: "status", class: "lead" }, `Kept for a model: ${names}.`));
    }
  }

  function passToRunner(photo) {
    const { model, inputs, spare } = byKind(waiting, false);
    if (!inputs.tensors.length) inputs.photo ??= photo;
    const unused = [model ?? [], spare, runner.take(inputs, waiting.length > 0)]
      .flat()
      .filter((x) => x !== photo);
    if (waiting.length) fill(notice, unusedNote(unused, WHAT_IT_TAKES));
    waiting = [];
  }

  function inspect(model) {
    lastPhoto = runner?.photo() ?? lastPhoto;
    runner = null;
    fill(area);
    fill(notice);
    latest(
      async () => model?.inspect(),
      show,
      (error) => fill(area, errorNote(error)),
    );

    function show(report) {
      if (!report) return;
      runner = report.unsupported.length ? null : runCard(model, report, receive);
      fill(area, overviewCard(report), runner?.element, layersCard(report));
      if (runner) passToRunner(lastPhoto);
    }
  }

  const content = [
    html("div", { class: "zones" }, chooser.zone),
    chooser.stored,
    notice,
    chooser.signatures,
    area,
  ];
  return { content, open: chooser.open, place: chooser.place };
}
