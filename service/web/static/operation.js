// The view "Try an operation".

import { errorNote, latestOnly, request } from "./api.js";
import { badge, button, card, fill, html, labelled } from "./dom.js";
import { operationForm } from "./form.js";
import { tensorView } from "./heatmap.js";
import { roiView } from "./roi.js";
import { snippets, toJson } from "./snippets.js";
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
  const form = operationForm(declaration);
  const call = snippets();
  const level = html("span", { role: "status" });
  const result = html("div", { class: "result" });
  const latest = latestOnly(result);
  let timer;

  async function send() {
    const body = form.read();
    call.show(form.path, body);
    return [body, await request(form.path, toJson(body))];
  }

  function show([body, answer]) {
    form.refuse(null);
    fill(level, badge(levelText(answer.feature_level)));
    fill(result, results(declaration, body, answer));
  }

  function refuse(error) {
    const field = form.refuse(errorNote(error), error.operand);
    const visit = () => field.querySelector("[aria-invalid=true], input, select").focus();
    fill(level, badge("refused", "fault"));
    fill(
      result,
      field
        ? html("p", {}, "The reason is beside the field. ", button("Go there", visit))
        : errorNote(error),
    );
  }

  function run(event) {
    event?.preventDefault();
    clearTimeout(timer);
    latest(send, show, refuse);
  }

  function oninput() {
    clearTimeout(timer);
    timer = setTimeout(run, TYPING_PAUSE);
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
    card("Request", html("form", { onsubmit: run, oninput }, form.content, footer)),
    html(
      "div",
      {},
      card(["Result ", level], result),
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
    return request(`/v1/ops/${encodeURIComponent(name)}`);
  }

  function show(declaration) {
    chooser.value = declaration.name;
    fill(summary, inline(declaration.summary));
    fill(area, workbench(declaration));
  }

  function refuse(error) {
    listing = shown = undefined;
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
