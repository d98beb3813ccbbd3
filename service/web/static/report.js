// The comparison of a model with a device's dump, for the page and for the saved report.

import { chart } from "./chart.js";
import { button, card, clipped, fill, html, notes, table } from "./dom.js";
import { amount, exactUnder, layerDetail, verdictBadge } from "./layer.js";
import { count } from "./text.js";

function headline({ doubt, conclusion }, faults) {
  if (doubt) return ["unsure", "A dump of another model?"];
  if (faults) return ["faulty", count(faults, "fault")];
  return conclusion === "inconclusive" ? ["unsure", "Inconclusive"] : ["clean", "No fault"];
}

/** `actions(layer)` gives more controls for a layer's detail. */
export function reportView(report, actions = () => null) {
  const checked = report.layers.filter((layer) => layer.verdict !== "unchecked");
  const faulty = report.layers.filter((layer) => layer.fault);
  const plot = checked.length > 0 && chart(checked, report.reference, { choose, visit });
  const detail = html("section", {
    class: "card detail",
    tabindex: -1,
    "aria-label": "The chosen layer",
  });

  function choose(layer) {
    if (plot) plot.mark(layer);
    fill(detail, layerDetail(layer), actions(layer));
  }

  function visit(layer) {
    choose(layer);
    detail.focus({ preventScroll: true });
    detail.scrollIntoView({ block: "nearest" });
  }

  const link = (layer) =>
    button(`${layer.operation} ${layer.op}`, () => visit(layer), { class: "link" });

  const largest = (kind) => (layer) => layer[kind] && amount(layer[kind].max, layer.unit);
  const columns = [
    ["Operation", link],
    ["Verdict", verdictBadge],
    ["Isolated", largest("isolated"), "number"],
    ["Accumulated", largest("accumulated"), "number"],
    ["Exact under", exactUnder],
    ["Tensor", ({ tensor }) => tensor && clipped(tensor.name)],
  ];
  const counts = Object.entries(report.counts).filter(([, n]) => n > 0);
  const [look, heading] = headline(report, faulty.length);
  const first = faulty[0] ?? checked[0] ?? report.layers[0];
  if (first) choose(first);
  return [
    html(
      "section",
      { class: `card summary ${look}` },
      html(
        "div",
        { class: "row" },
        html("h2", {}, heading),
        counts.map(
          ([verdict, n]) => verdict !== "fault" && verdictBadge({ verdict }, `${n} ${verdict}`),
        ),
      ),
      html("p", {}, report.summary),
      faulty.length > 1 &&
        html(
          "ul",
          {},
          faulty.slice(0, 8).map((layer) => html("li", {}, link(layer), ": ", layer.fault.cause)),
        ),
      plot && plot.element,
      plot &&
        html(
          "p",
          { class: "hint" },
          "Click a layer for its detail, or use the arrow keys and Enter.",
        ),
      notes("Assumed about the dump", report.assumptions),
    ),
    first && detail,
    card("Every layer", table("Every layer", columns, report.layers)),
  ];
}
