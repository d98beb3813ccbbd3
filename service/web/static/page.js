// The page: its views, chosen by the address's fragment.

import { address } from "./api.js";
import { comparisonView } from "./comparison.js";
import { html } from "./dom.js";
import { modelView } from "./model.js";
import { operationView } from "./operation.js";

const views = [
  { id: "operation", title: "Try an operation", ...operationView() },
  { id: "model", title: "Inspect a model", ...modelView() },
  { id: "compare", title: "Compare with a device", ...comparisonView() },
].map((view) => ({
  ...view,
  link: html("a", { href: `#${view.id}` }, view.title),
  element: html("div", { hidden: true }, html("h1", { class: "unseen" }, view.title), view.content),
}));

function navigate() {
  const [id, argument] = location.hash.slice(1).split("/");
  const current = views.find((view) => view.id === id) ?? views[0];
  for (const view of views) {
    view.element.hidden = view !== current;
    view.link.setAttribute("aria-current", view === current ? "page" : "false");
  }
  // The address alone says what is shown, so a view's link leads back to where it was left.
  current.link.hash = argument ? location.hash : current.id;
  document.title = `${current.title}: opserve`;
  current.open(argument || undefined);
  for (const view of views) if (view.place) view.link.hash = view.place();
}

document.body.append(
  html(
    "header",
    { class: "top" },
    html("span", { class: "brand" }, "opserve"),
    html(
      "nav",
      { "aria-label": "Views" },
      views.map((view) => view.link),
    ),
    html("a", { class: "reference", href: address("/docs") }, "API reference"),
  ),
  html(
    "main",
    {},
    views.map((view) => view.element),
  ),
);
addEventListener("hashchange", navigate);
navigate();
