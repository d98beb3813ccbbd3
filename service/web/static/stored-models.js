// The models that the server holds. An address names one as NAME@VERSION.

import { errorNote, request } from "./api.js";
import { badge, fill, html, table } from "./dom.js";
import { count, inline } from "./text.js";

const LOOKS = { READY: "exact", LOADING: "rounding", UNAVAILABLE: "fault" };
const NONE = "The server holds no models. `opserve serve --models DIR` gives it a folder of them.";
const POLL_MILLISECONDS = 1000;

const argumentOf = ({ name, version }) => [name, version].map(encodeURIComponent).join("@");

/** The routes of the model that an address names, and what to call it. */
export function storedPath(argument) {
  const [name, version] = argument.split("@");
  return version
    ? { path: `/v1/models/${name}/versions/${version}`, name: `${name}, version ${version}` }
    : { path: `/v1/models/${name}`, name };
}

export function storedList(view) {
  const element = html("div");
  const [total, current, list] = [html("span"), html("span", { class: "name" }), html("div")];
  const summary = html("summary", {}, html("strong", {}, "Stored models"), total, current);
  const details = html("details", { class: "card stored", open: true }, summary, list);
  let [listed, timer] = [];

  const link = (model) =>
    html(
      "a",
      {
        href: `#${view}/${argumentOf(model)}`,
        "aria-label": `${model.name}, version ${model.version}`,
      },
      model.name,
    );
  const columns = [
    ["Model", (model) => (model.state === "READY" ? link(model) : model.name), "name"],
    ["Version", (model) => model.version, "number"],
    ["State", (model) => badge(model.state.toLowerCase(), LOOKS[model.state])],
    ["Reason", (model) => model.reason && inline(model.reason), "long reason"],
  ];

  function show({ models }) {
    const rows = models.flatMap(({ name, versions }) =>
      versions.toReversed().map((version) => ({ name, ...version })),
    );
    clearTimeout(timer);
    if (rows.some(({ state }) => state === "LOADING"))
      timer = setTimeout(refresh, POLL_MILLISECONDS);
    if (JSON.stringify(rows) === listed) return; // drawing it again would lose the focus
    listed = JSON.stringify(rows);
    fill(total, ` ${count(models.length, "model")}`);
    fill(list, table("Stored models", columns, rows));
    fill(element, rows.length ? details : html("p", { class: "hint" }, inline(NONE)));
  }

  function refresh() {
    request("/v1/models").then(show, (error) => {
      listed = null;
      fill(element, errorNote(error));
    });
  }

  /** The list folds away once there is a model, so that what follows is in view. */
  function mark(model) {
    if (model && list.contains(document.activeElement)) summary.focus();
    details.open = !model;
    fill(current, model?.argument && model.name);
  }

  return { element, refresh, mark };
}
