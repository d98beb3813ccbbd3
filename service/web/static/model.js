// The view "Inspect a model": what it is, a run of it, and its layers.

import { errorNote, latestOnly } from "./api.js";
import { modelChooser } from "./choice.js";
import { badge, card, clipped, facts, fill, html, labelled, notes, select, table } from "./dom.js";
import { EMPTY, kindOf, unusedNote } from "./drop.js";
import { runCard } from "./run.js";
import {
  bytes,
  inline,
  levelText,
  number,
  operandText,
  scaleText,
  shapeText,
  typeText,
} from "./text.js";

const PLACES = "This takes one model, one photo, one file of labels, and a tensor for each input.";
const LEVELS = [1, 2, 3, 4, 5, 6, 7, 8];

function overview(report) {
  const tensors = (list) =>
    list.map((x) =>
      html(
        "div",
        {},
        html("span", { class: "name" }, x.name),
        html("span", { class: "hint" }, ` ${operandText(x)}`),
      ),
    );
  return card(
    [
      "The model ",
      report.unsupported.length
        ? badge("cannot run", "fault")
        : badge(levelText(report.feature_level)),
    ],
    report.unsupported.map((message) => errorNote({ message })),
    facts([
      ["Name", report.metadata.name],
      ["Operators", report.operators.length],
      ["File", bytes(report.file_bytes)],
      ["Working memory", report.arena_bytes !== null && bytes(report.arena_bytes)],
      ["Inputs", tensors(report.inputs)],
      ["Outputs", tensors(report.outputs)],
      ["State", report.state.length > 0 && tensors(report.state)],
    ]),
    notes(
      "Suspicious quantization",
      report.suspicious.map(({ position, op, detail }) => inline(`${position} ${op}: ${detail}`)),
    ),
    notes("Warnings", report.warnings.map(inline)),
  );
}

function layers({ operators, tensors }) {
  const results = (describe) => (operator) =>
    operator.outputs.map((index) => html("div", {}, describe(tensors[index])));
  const blocks = (operator) => target.value && (operator.feature_level ?? Infinity) > target.value;

  function weights(operator) {
    const x = operator.inputs
      .map((index) => tensors[index])
      .find((tensor) => tensor?.constant && tensor.shape.length > 1);
    if (!x) return null;
    const scales = x.channel_scales?.toSorted((a, b) => a - b);
    const scale = scales
      ? `${scaleText(x)}, ${number(scales[0], 2)} to ${number(scales.at(-1), 2)}`
      : scaleText(x);
    return [shapeText(x.shape), html("div", { class: "hint" }, scale)];
  }

  function remarks(operator) {
    const isOutside = !operator.feature_level && !operator.unsupported;
    const cause = isOutside
      ? `Outside NNAPI. ${operator.level_cause ?? ""}`
      : (blocks(operator) || operator.unsupported) && operator.level_cause;
    return [cause, ...operator.rewrites]
      .filter(Boolean)
      .map((line) => html("div", {}, inline(line)));
  }

  const columns = [
    ["#", (operator) => operator.position, "number"],
    [
      "Operator",
      (operator) => [html("strong", {}, operator.op), clipped(tensors[operator.outputs[0]]?.name)],
    ],
    [
      "Output",
      results((x) => [shapeText(x.shape), html("div", { class: "hint" }, typeText(x.type))]),
    ],
    ["Scale", results((x) => x.scale && number(x.scale)), "number"],
    ["Zero point", results((x) => x.zero_point), "number"],
    ["Weights", weights],
    [
      "Feature level",
      (operator) =>
        badge(
          operator.feature_level ?? "none",
          blocks(operator) ? "fault" : operator.feature_level ? "" : "rounding",
        ),
    ],
    ["Notes", remarks, "long"],
  ];
  const list = html("div");
  const verdict = html("p", { role: "status", class: "lead" });
  const target = select(
    [["", "no feature level"], ...LEVELS.map((level) => [level, levelText(level)])],
    "",
    { onchange: draw },
  );

  function draw() {
    const blockers = operators.filter(blocks);
    fill(
      verdict,
      target.value &&
        (blockers.length
          ? `${blockers.length} of ${operators.length} operators need more:`
          : "Every operator fits."),
    );
    fill(list, table("Layers", columns, blockers.length ? blockers : operators));
  }

  draw();
  return card(
    "Layers",
    html("div", { class: "row heading" }, labelled("Check against", target), verdict),
    list,
  );
}

/** Files that came together, by kind. With `seeksModel`, one of no known kind may be the model. */
function sortOut(files, seeksModel) {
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
    const { model } = sortOut(files, seeksModel);
    waiting = [...files.filter((file) => file !== model), ...waiting];
    fill(notice, !files.length && errorNote(EMPTY));
    if (model) chooser.upload(model);
    else if (runner) handOver();
    else if (files.length) {
      const names = waiting.map(({ name }) => name).join(", ");
      fill(notice, html("p", { role: "status", class: "lead" }, `Kept for a model: ${names}.`));
    }
  }

  function handOver(photo) {
    const { model, inputs, spare } = sortOut(waiting, false);
    if (!inputs.tensors.length) inputs.photo ??= photo;
    const unused = [model ?? [], spare, runner.take(inputs, waiting.length > 0)]
      .flat()
      .filter((x) => x !== photo);
    if (waiting.length) fill(notice, unusedNote(unused, PLACES));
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
      fill(area, overview(report), runner?.element, layers(report));
      if (runner) handOver(lastPhoto);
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
