// Each output of a run: its range, its numbers, and a way to save it.

import { button, download, facts, html } from "./dom.js";
import { elementsOf, extent, toReal } from "./elements.js";
import { tensorHeading, tensorView } from "./heatmap.js";
import { npyFile } from "./npy.js";
import { exactly, number } from "./text.js";

const FIRST = 8;

function summary(operand) {
  const elements = elementsOf(operand);
  if (!elements.length) return html("p", { class: "hint" }, "It is empty.");
  let [sum, finite] = [0, 0];
  for (const element of elements) {
    if (Number.isFinite(Number(element))) [sum, finite] = [sum + Number(element), finite + 1];
  }
  const real = (element) => number(toReal(element, operand));
  const first = Array.from(elements.slice(0, FIRST), operand.scale ? real : exactly);
  if (elements.length === 1) return facts([["Value", html("code", {}, first)]]);
  const isCut = elements.length > FIRST;
  return facts([
    ["Range", finite > 0 && extent(elements).map(real).join(" to ")],
    ["Mean", finite > 0 && real(sum / finite)],
    ["Not finite", elements.length - finite || null],
    [isCut ? "First values" : "Values", html("code", {}, first.join(" "), isCut && " …")],
  ]);
}

function outputView(name, operand, options) {
  const save = () => download(`${name.replace(/[^\w.-]+/g, "_")}.npy`, npyFile(operand));
  // Drawn when it is opened: an output may have millions of elements.
  const draw = ({ target }) => target.append(tensorView(name, operand, options));
  const all = html("details", {}, html("summary", {}, "All its elements"));
  all.addEventListener("toggle", draw, { once: true });
  return html(
    "div",
    { class: "output", role: "group", "aria-label": `Output ${name}` },
    html(
      "div",
      { class: "row" },
      tensorHeading(name, operand),
      button("Save as .npy", save, { class: "last" }),
    ),
    summary(operand),
    all,
  );
}

export function outputsView(outputs, options) {
  const save = () => download("outputs.json", new Blob([JSON.stringify(outputs)]));
  return html(
    "div",
    { class: "outputs" },
    Object.entries(outputs).map(([name, operand]) => outputView(name, operand, options)),
    html(
      "div",
      { class: "row saving" },
      button("Save all as JSON", save),
      html(
        "span",
        { class: "hint" },
        "A .npy file has the stored elements; JSON has their scales too.",
      ),
    ),
  );
}
