// Running a model. The server prepares the inputs, and reads the outputs.

import { errorNote, latestOnly } from "./api.js";
import { card, fill, html, labelled, newId, select } from "./dom.js";
import { inputZones } from "./inputs.js";
import { outputsView } from "./outputs.js";
import { readingsView } from "./readings.js";
import { PROFILES, number } from "./text.js";

const RANGES = [
  ["0:1", "0 to 1"],
  ["-1:1", "−1 to 1"],
  ["0:255", "0 to 255"],
];
const SOURCES = { metadata: "from the metadata", type: "from the input's type", guess: "a guess" };
const GUESS =
  "The model does not say what range it was trained on, and a wrong one gives a wrong answer that" +
  " looks sure. Choose the one from its documentation, or try each.";
const OPEN_SIDE = 224;

/** `photo` is what the server says of the input that takes one. */
function photoOptions(photo, onchange) {
  const ends = photo.range?.map((end) => number(end, 2).replace("-", "−")).join(" to ");
  const own = ["", `${ends ?? "its own"}, ${SOURCES[photo.range_from]}`];
  const hint = photo.range_from === "guess" && html("p", { class: "guess", id: newId() }, GUESS);
  const range = select([own, ...RANGES], "", { onchange, "aria-describedby": hint.id });
  const isOpen = !photo.height || !photo.width;
  const side = html("input", {
    type: "number",
    min: 1,
    required: true,
    value: OPEN_SIDE,
    onchange,
  });
  return {
    elements: [
      isOpen && labelled("Photo's side, in pixels", side),
      labelled("Pixels become", range),
      hint,
    ],
    fields: () => ({ range: range.value, side: side.value }),
    size: () =>
      [photo.width, photo.height].map((size) => size || side.value || "its own").join("×"),
  };
}

/** `report` is the model's inspection. `pass(files)` hears of files that belong elsewhere. */
export function runCard(model, report, pass) {
  const [photo] = report.photos;
  const inputs = inputZones(report, { oninput: () => run(true), onlabels: runAgain, pass });
  const options = photo && photoOptions(photo, runAgain);
  const arithmetic = select([["", "the model's default"], ...PROFILES], "", { onchange: runAgain });
  const result = html("section", { class: "result", "aria-label": "Result" });
  const latest = latestOnly(result);
  let hasRun = false;

  async function execute() {
    const { fields, picture } = await inputs.read();
    const form = { ...fields, ...options?.fields(), arithmetic: arithmetic.value };
    const { outputs, readings } = await (await model.ask("run", form)).json();
    return [
      readingsView(readings, picture, options && `The model sees it whole, at ${options.size()}.`),
      inputs.lacksPhoto() && html("p", { class: "hint" }, "With no photo, that input is 0."),
      outputsView(outputs, { nchw: photo?.is_planar }),
    ];
  }

  function run(reveals) {
    const show = (content) => {
      fill(result, content);
      if (reveals) result.firstChild.scrollIntoView({ block: "nearest" });
    };
    hasRun = true;
    latest(execute, show, (error) => show(errorNote(error)));
  }

  /** A change of an option leaves the page where it is, with the control in view. */
  function runAgain() {
    if (hasRun) run(false);
  }

  function take(files, reveals) {
    const spare = inputs.take(files);
    if (hasRun || inputs.hasFile()) run(reveals);
    return spare;
  }

  const onsubmit = (event) => {
    event.preventDefault();
    run(true);
  };
  const controls = [
    html("button", { class: "primary" }, "Run"),
    labelled("Arithmetic", arithmetic),
    options?.elements,
  ];
  const element = card(
    "Run it",
    html("form", { onsubmit }, inputs.element, html("div", { class: "row options" }, controls)),
    report.state.length > 0 &&
      html("p", { class: "hint" }, "The model has state, and each run starts it afresh."),
    result,
  );
  return { element, take, photo: inputs.photo };
}
