// A model's inspection as two cards: an overview, and a table of its layers.

import { errorNote } from "./api.js";
import { badge, card, clipped, facts, fill, html, labelled, notes, select, table } from "./dom.js";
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

const LEVELS = [1, 2, 3, 4, 5, 6, 7, 8];

export function overviewCard(report) {
  const tensors = (list) =>
    list.map((x) =>
      html(
        "div",
        {},
        html("span", { class: "name" }, x.name),
        html("span", { class: "hint" }, ` ${operandText(x)}`),
      ),
    );
  const varies = report.inputs.some(({ shape }) => shape?.includes(null));
  const growth = varies && html("span", { class: "hint" }, " more for larger inputs");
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
      ["Working memory", report.arena_bytes !== null && [bytes(report.arena_bytes), growth]],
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

export function layersCard({ operators, tensors }) {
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
