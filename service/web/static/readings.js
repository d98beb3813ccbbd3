// What the server read in a model's outputs: classes, boxes and masks.

import { fill, html, labelled, table } from "./dom.js";
import { paint } from "./heatmap.js";
import { boxOverlay, className, colourOf, maskOverlay, photoFrame } from "./photo.js";
import { count, number } from "./text.js";

const SURE = 0.5; // the score that a box needs at first, if any has it

const swatch = (colour) =>
  html("i", { class: "swatch", style: colour ? { background: paint(colour) } : {} });

const section = (title, name, ...content) =>
  html("div", {}, html("h3", {}, title, " ", html("small", { class: "name" }, name)), content);

const meter = (share) => [
  html("span", { class: "unseen" }, "As a bar"),
  (item) => html("i", { class: "meter", style: { width: `${100 * Math.max(share(item), 0)}%` } }),
  "bar",
];

function rankingView({ output, classes }) {
  const columns = [
    ["Index", ({ index }) => index, "number"],
    classes[0].label !== null && ["Label", ({ label }) => label, "label"],
    ["Value", ({ score }) => number(score), "number"],
    meter(({ score }) => score / Math.max(classes[0].score, 1)),
  ];
  return section(
    "The highest values",
    output,
    table("The highest values", columns.filter(Boolean), classes),
  );
}

function boxesView({ boxes, rule }) {
  const [overlay, list] = [html("div"), html("div")];
  const best = boxes[0]?.score ?? SURE;
  const value = best >= SURE ? SURE : Math.floor(100 * best) / 100;
  const lowest = html("input", { type: "number", step: 0.01, value, oninput: draw });
  const columns = [
    ["Class", (box) => [swatch(colourOf(box.index ?? 0)), className(box)], "label"],
    ["Score", ({ score }) => number(score, 3), "number"],
    ["Left, top, right, bottom", ({ corners }) => corners.map((x) => x.toFixed(2)).join(", ")],
  ];

  function draw() {
    const shown = boxes.filter(({ score }) => score >= Number(lowest.value));
    fill(overlay, shown.toReversed().map(boxOverlay));
    fill(
      list,
      html(
        "p",
        { class: "hint", role: "status" },
        `${shown.length} of the best ${count(boxes.length, "detection")}.`,
        best < SURE && ` The model is unsure of all: none reaches ${SURE}.`,
      ),
      shown.length > 0 && table("Boxes", columns, shown),
    );
  }

  draw();
  const hint = html("p", { class: "hint" }, rule);
  return { overlay, element: section("Boxes", "", hint, labelled("Lowest score", lowest), list) };
}

function maskView({ output, rule, classes, regions }, place) {
  // Class 0 is the background, by custom.
  const painted = regions.filter(({ index }) => index > 0);
  const colours = new Map(painted.map(({ index }, i) => [index, colourOf(i)]));
  const overlay = maskOverlay(classes, colours);
  overlay.hidden = place > 0;
  const onchange = ({ target }) => (overlay.hidden = !target.checked);
  const toggle = html("input", { type: "checkbox", checked: !overlay.hidden, onchange });
  const columns = [
    ["Class", (region) => [swatch(colours.get(region.index)), className(region)], "label"],
    ["Area", ({ share }) => `${number(100 * share, 3)}%`, "number"],
    meter(({ share }) => share),
  ];
  const element = section(
    "Mask",
    output,
    html("p", { class: "hint" }, rule),
    html("label", { class: "check" }, toggle, "Show it on the photo"),
    table("The mask's classes", columns, regions),
  );
  return { overlay, element };
}

export function readingsView({ rankings, detections, masks, names, warnings }, picture, caption) {
  const drawn = [...masks.map(maskView), ...(detections ? [boxesView(detections)] : [])];
  const lists = [
    ...drawn.map(({ element }) => element),
    ...rankings.map(rankingView),
    ...Object.entries(names).map(([output, labels]) =>
      section("The first classes", output, labels.map((label) => label ?? "?").join(", ")),
    ),
  ];
  const frame =
    picture &&
    photoFrame(
      picture,
      drawn.map(({ overlay }) => overlay),
    );
  const warning = (text) =>
    html("p", { class: "error", role: "alert" }, `The labels are left out, as ${text}.`);
  return (
    (frame || lists.length + warnings.length > 0) &&
    html(
      "div",
      { class: "readings" },
      warnings.map(warning),
      frame && html("figure", {}, frame, html("figcaption", {}, caption)),
      lists.length > 0 && html("div", {}, lists),
    )
  );
}
