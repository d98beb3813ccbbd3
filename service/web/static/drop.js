// Choosing files: by a button, which the keyboard reaches, or by dropping them.

import { button, fill, html } from "./dom.js";
import { bytes, count } from "./text.js";

const isHidden = (path) => /(^|\/)\./.test(path);
const named = (path, file) => new File([file], path, { type: file.type });

async function filesUnder(entry, path) {
  if (entry.isFile) return [named(path, await new Promise((...ends) => entry.file(...ends)))];
  const [reader, children] = [entry.createReader(), []];
  const next = () => new Promise((...ends) => reader.readEntries(...ends));
  for (let batch = await next(); batch.length; batch = await next()) children.push(...batch);
  const lists = children.map((child) => filesUnder(child, `${path}/${child.name}`));
  return (await Promise.all(lists)).flat();
}

/** A folder's files are named by their paths inside it. */
const insideFolder = (files) =>
  files
    .map((file) => named((file.webkitRelativePath || file.name).replace(/^[^/]*\//, ""), file))
    .filter((file) => !isHidden(file.name));

async function dropped(transfer) {
  const entries = [...transfer.items].map((item) => item.webkitGetAsEntry()).filter(Boolean);
  if (!entries.some((entry) => entry.isDirectory)) return [...transfer.files];
  const lists = await Promise.all(entries.map((entry) => filesUnder(entry, entry.name)));
  return insideFolder(lists.flat());
}

/** `onfiles(files)` hears of a choice, and `show(files)` displays one. */
export function dropZone({ title, hint, noun, accept, many = false }, onfiles) {
  const chosen = html("p", { class: "hint" }, hint);

  function picker(text, attributes, prepare = (files) => files) {
    const input = html("input", { type: "file", hidden: true, ...attributes });
    input.addEventListener("change", () => {
      const files = prepare([...input.files]);
      input.value = ""; // so that choosing the same file again reads it again
      if (files.length) onfiles(files);
    });
    return [button(text, () => input.click()), input];
  }

  const element = html(
    "div",
    { class: "drop", role: "group", "aria-label": title },
    html("div", {}, html("strong", {}, title), chosen),
    html(
      "div",
      { class: "row" },
      picker(`Choose ${noun}`, { accept, multiple: many }),
      many && picker("Choose a folder", { webkitdirectory: true }, insideFolder),
    ),
  );
  for (const name of ["dragover", "dragleave", "drop"]) {
    element.addEventListener(name, () => element.classList.toggle("over", name === "dragover"));
  }
  element.addEventListener("drop", async ({ dataTransfer }) => {
    const files = await dropped(dataTransfer);
    if (files.length) onfiles(files);
  });

  function show(files) {
    const size = bytes(files.reduce((sum, file) => sum + file.size, 0));
    const what =
      files.length > 1
        ? count(files.length, "file")
        : html("span", { class: "name" }, files[0].name);
    fill(chosen, what, `, ${size}`);
    element.classList.add("filled");
  }

  return { element, show };
}

/** `fields` are texts, files or lists of files. Empty ones are left out. */
export function formOf(fields) {
  const form = new FormData();
  for (const [name, value] of Object.entries(fields)) {
    for (const item of [value].flat()) if (item !== "") form.append(name, item);
  }
  return form;
}

export const MODEL = {
  title: "Drop a model",
  hint: "A .tflite or .onnx file. The server does not keep it.",
  noun: "a model",
};

// Left to itself, a browser leaves the page for a file that is dropped on it.
for (const name of ["dragover", "drop"]) {
  addEventListener(
    name,
    (event) => event.dataTransfer.types.includes("Files") && event.preventDefault(),
  );
}
