// Builds elements. A string is always added as text, so no name from a file can become markup.

const present = (children) => children.flat(Infinity).filter((x) => x || x === 0);

function build(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name === "style") Object.assign(element.style, value);
    else if (value !== false && value != null)
      element.setAttribute(name, value === true ? "" : value);
  }
  return fill(element, children);
}

export const html = (tag, attributes = {}, ...children) =>
  build(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) =>
  build(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

export function fill(element, ...children) {
  const fragment = document.createDocumentFragment();
  for (const child of present(children)) fragment.append(child);
  element.replaceChildren(fragment);
  return element;
}

/** The JSON that the server put in the document under that id. */
export const embedded = (id) => JSON.parse(document.getElementById(id).textContent);

let ids = 0;
export const newId = () => `id${++ids}`;

export const button = (text, onclick, attributes = {}) =>
  html("button", { type: "button", onclick, ...attributes }, text);

/** `options` are values, or [value, text] pairs. */
export function select(options, value, attributes = {}) {
  const pairs = options.map((option) => (Array.isArray(option) ? option : [option, option]));
  const choices = pairs.map(([key, text]) =>
    html("option", { value: String(key), selected: String(key) === String(value) }, String(text)),
  );
  return html("select", attributes, choices);
}

export function labelled(text, control, attributes = {}) {
  control.id ||= newId();
  return html(
    "div",
    { class: "labelled", ...attributes },
    html("label", { for: control.id }, text),
    control,
  );
}

export const badge = (text, kind = "") => html("span", { class: `badge ${kind}` }, text);

/** A name from a file, which may be hundreds of characters long. */
export const clipped = (name) => html("div", { class: "name clipped", title: name }, name);

export const card = (title, ...children) =>
  html("section", { class: "card" }, title && html("h2", {}, title), children);

/** Takes [term, value] pairs, and leaves out those without a value. */
export const facts = (pairs, kind = "facts") =>
  html(
    "dl",
    { class: kind },
    pairs
      .filter(([, value]) => value || value === 0)
      .map(([term, value]) => html("div", {}, html("dt", {}, term), html("dd", {}, value))),
  );

/** A region that scrolls by itself, by keyboard too. */
export const scroller = (label, content) =>
  html("div", { class: "scroller", role: "group", tabindex: 0, "aria-label": label }, content);

/** `columns` are [heading, item => cell, class]. */
export function table(label, columns, items, rowAttributes = () => ({})) {
  const head = columns.map(([title, , kind]) => html("th", { scope: "col", class: kind }, title));
  const cells = (item) => columns.map(([, cell, kind]) => html("td", { class: kind }, cell(item)));
  const rows = items.map((item) => html("tr", rowAttributes(item), cells(item)));
  const parts = [html("thead", {}, html("tr", {}, head)), html("tbody", {}, rows)];
  return scroller(label, html("table", { class: "list" }, parts));
}

export const notes = (title, lines) =>
  lines.length > 0 &&
  html(
    "details",
    { class: "notes", open: lines.length <= 4 },
    html("summary", {}, `${title} (${lines.length})`),
    html(
      "ul",
      {},
      lines.map((line) => html("li", {}, line)),
    ),
  );

export function download(name, blob) {
  const href = URL.createObjectURL(blob);
  html("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
