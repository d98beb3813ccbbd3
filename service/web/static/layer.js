// One layer of a comparison: its verdict and, for a fault, where the error sits.

import { badge, facts, html, svg, table } from "./dom.js";
import { extent } from "./elements.js";
import { legend, picture, shading } from "./heatmap.js";
import { PROFILES, inline, number, operandText } from "./text.js";

const REDS = [
  [255, 248, 246],
  [250, 160, 140],
  [192, 31, 47],
];

export const verdictBadge = ({ verdict }, text = verdict) =>
  badge(text, verdict === "unchecked" ? "plain" : verdict);

export const exactUnder = ({ exact_under }) =>
  exact_under.length === PROFILES.length ? "every profile" : exact_under.join(", ");

export function amount(size, unit) {
  if (size === null) return "not finite";
  return unit === "steps" ? `${number(size, 3)} step${size === 1 ? "" : "s"}` : number(size, 2);
}

function difference(measured, unit) {
  if (!measured) return null;
  const { max, mean, differing, elements } = measured;
  const spread = `${differing.toLocaleString("en")} of ${elements.toLocaleString("en")} differ; mean ${number(mean ?? NaN, 2)}`;
  return [amount(max, unit), differing > 0 && html("div", { class: "hint" }, spread)];
}

const figure = (caption, ...content) =>
  html("figure", {}, html("figcaption", {}, caption), content);

function byChannel(sizes, channels, unit) {
  const highest = extent(sizes)[1] || 1;
  const bars = sizes.map((size, i) => {
    const height = size === 0 ? 0 : Math.max((100 * (size ?? highest)) / highest, 1);
    return svg(
      "rect",
      { x: i + 0.1, y: 100 - height, width: 0.8, height },
      svg("title", {}, number(size ?? NaN)),
    );
  });
  const attributes = {
    class: "channels",
    viewBox: `0 0 ${sizes.length} 100`,
    preserveAspectRatio: "none",
    role: "img",
    "aria-label": "Difference by channel",
  };
  const ends = html(
    "p",
    { class: "ends hint" },
    html("span", {}, "0"),
    html("span", {}, (channels ?? sizes.length) - 1),
  );
  return figure(`By channel: up to ${amount(highest, unit)}`, svg("svg", attributes, bars), ends);
}

function byPosition(map) {
  const [lowest, highest] = extent(map.flat());
  const range = [0, highest];
  const at = (row, column) => map[row][column] ?? NaN;
  return figure(
    lowest === highest && highest ? "By position: all alike" : "By position",
    picture(map.length, map[0].length, at, shading(range, REDS), "Difference by position", 150),
    legend(range, REDS),
  );
}

function evidence({ fault, tensor, unit }) {
  const columns = [
    ["Element", (sample) => `[${sample.index.join(", ")}]`],
    ["Expected", (sample) => number(sample.expected, 6), "number"],
    ["Device", (sample) => number(sample.device, 6), "number"],
  ];
  return html(
    "div",
    { class: "evidence" },
    fault.by_channel?.length > 1 && byChannel(fault.by_channel, tensor.shape?.at(-1), unit),
    fault.map?.flat().length > 1 && byPosition(fault.map),
    fault.samples?.length > 0 &&
      figure("The worst elements", table("The worst elements", columns, fault.samples)),
  );
}

export function layerDetail(layer) {
  const { tensor, fault, unit } = layer;
  const file = tensor?.file && ["; from ", html("span", { class: "name" }, tensor.file)];
  return [
    html("h2", {}, `Operation ${layer.operation}: ${layer.op} `, verdictBadge(layer)),
    tensor &&
      html(
        "p",
        { class: "hint" },
        `Tensor ${tensor.index ?? ""} `,
        html("span", { class: "name" }, tensor.name),
        `: ${operandText(tensor)}`,
        file,
      ),
    fault &&
      html(
        "div",
        { class: "cause" },
        html("strong", {}, inline(fault.cause)),
        html("div", {}, fault.where.join(" ")),
      ),
    layer.note && html("p", {}, layer.note),
    facts([
      ["Isolated", difference(layer.isolated, unit)],
      ["Accumulated", difference(layer.accumulated, unit)],
      ["Rounding explains", layer.allowed !== null && `up to ${amount(layer.allowed, unit)}`],
      ["Exact under", exactUnder(layer)],
      ["Recomputed together", layer.spans.length > 1 && `operations ${layer.spans.join(", ")}`],
    ]),
    layer.isolated &&
      unit === "relative" &&
      html("p", { class: "hint" }, "Differences are fractions of the tensor's largest magnitude."),
    fault && evidence(layer),
  ];
}
