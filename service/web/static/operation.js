// The view "Try an operation".

import { errorNote, latestOnly, request, requestExactly } from "./api.js";
import { badge, button, card, fill, html, labelled } from "./dom.js";
import { operationForm } from "./form.js";
import { graphForm } from "./graph-form.js";
import { tensorView } from "./heatmap.js";
import { toJson } from "./json.js";
import { roiView } from "./roi.js";
import { snippets } from "./snippets.js";
import { inline, levelText, prose } from "./text.js";

const FIRST = "ROI_POOLING";
const TYPING_PAUSE = 300; // milliseconds

function results(declaration, body, answer) {
  const names = declaration.outputs.map((output) => output.name);
  const isListed = (i) => i >= names.length - 1 && declaration.outputs.at(-1).variadic;
  const nameOf = (i) => (isListed(i) ? `${names.at(-1)}.${i - names.length + 1}` : names[i]);
  const outputs = body.graph
    ? Object.entries(answer.outputs)
    : answer.outputs.map((x, i) => [nameOf(i), x]);
  const nchw = Boolean(body.inputs?.nchw?.value);
  return [
    outputs.map(([name, operand]) => operand && tensorView(name, operand, { nchw })),
    declaration.name === "ROI_POOLING" && roiView(body.inputs),
  ];
}

function workbench(declaration) {
  const form = (declaration.example.body.graph ? graphForm : operationForm)(declaration);
  const call = snippets();
  const level = html("span", { role: "status" });
  const result = html("div", { class: "result" });
  const resultCard = card(["Result ", level], result);
  const latest = latestOnly(result);
  let timer;

  async function send() {
    const body = await form.read();
    call.show(form.path, body);
    return [body, await request(form.path, toJson(body))];
  }

  function show([body, answer]) {
    form.refuse(null);
    fill(level, badge(levelText(answer.feature_level)));
    fill(result, results(declaration, body, answer));
  }

  function refuse(error) {
    const control = form.refuse(error);
    function visit() {
      control.focus({ preventScroll: true });
      control.scrollIntoView({ block: "center" });
    }
    fill(level, badge("refused", "fault"));
    fill(
      result,
      control
        ? html("p", {}, "The reason is beside the field. ", button("Go there", visit))
        : errorNote(error),
    );
  }

  function run() {
    clearTimeout(timer);
    return latest(send, show, refuse);
  }

  function oninput({ target }) {
    clearTimeout(timer);
    if (target.matches("select")) run();
    else timer = setTimeout(run, TYPING_PAUSE);
  }

  /** Only Run moves the page: typing must leave the field in view. */
  async function onsubmit(event) {
    event.preventDefault();
    await run();
    resultCard.scrollIntoView({
      block: resultCard.offsetHeight > innerHeight ? "start" : "nearest",
    });
  }

  run();
  const footer = html(
    "div",
    { class: "row" },
    html("button", { class: "primary" }, "Run"),
    html("span", { class: "hint" }, "It also runs as you type."),
  );
  return html(
    "div",
    { class: "columns" },
    card("Request", html("form", { onsubmit, oninput }, form.content, footer)),
    html(
      "div",
      {},
      resultCard,
      call.element,
      declaration.description && card("What it computes", prose(declaration.description)),
    ),
  );
}

export function operationView() {
  const chooser = html("select", {
    class: "chooser",
    onchange: () => (location.hash = `operation/${chooser.value}`),
  });
  const summary = html("p", { class: "lead" });
  const area = html("div");
  const latest = latestOnly(area);
  const benches = new Map(); // by operation, so that going back finds what was typed
  let listing, shown;

  async function list() {
    const { operations, outside_nnapi } = await request("/v1/ops");
    const group = (label, entries) =>
      html(
        "optgroup",
        { label },
        entries.map(({ name }) => html("option", {}, name)),
      );
    fill(
      chooser,
      group("NNAPI", operations),
      outside_nnapi.length > 0 && group("Outside NNAPI", outside_nnapi),
    );
  }

  async function describe(name) {
    await (listing ??= list());
    return requestExactly(`/v1/ops/${encodeURIComponent(name)}`);
  }

  function show(declaration) {
    chooser.value = declaration.name;
    fill(summary, inline(declaration.summary));
    if (!benches.has(declaration.name)) benches.set(declaration.name, workbench(declaration));
    fill(area, benches.get(declaration.name));
  }

  function refuse(error) {
    listing = shown = undefined;
    chooser.value = "";
    fill(summary);
    fill(area, errorNote(error));
  }

  function open(name = FIRST) {
    if (name !== shown) latest(() => describe((shown = name)), show, refuse);
  }

  return {
    content: [html("div", { class: "row heading" }, labelled("Operation", chooser), summary), area],
    open,
  };
}
