// Choosing files: by a button, which the keyboard reaches, or by dropping them.

import { button, fill, html } from "./dom.js";
import { bytes, count } from "./text.js";

const KINDS = {
  model: /\.(tflite|onnx)$/i,
  photo: /\.(png|jpe?g|jfif|webp|avif|heic|gif|bmp|tiff?)$/i,
  labels: /\.(txt|csv|labels|names)$/i,
  tensor: /\.(npy|bin|raw)$/i,
};

export const kindOf = ({ name }) => Object.keys(KINDS).find((kind) => KINDS[kind].test(name));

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

/** `onfiles(files)` hears of a choice, which for a folder may be empty, and `show(files)` displays
 * one. With `onremove`, it can be taken back. `instead` is a control for when there is no file. */
export function dropZone({ title, hint, noun, instead, folders = false }, onfiles, onremove) {
  const chosen = html("p", { class: "hint" }, hint);

  function picker(text, attributes, prepare = (files) => files) {
    const input = html("input", { type: "file", hidden: true, ...attributes });
    input.addEventListener("change", () => {
      if (input.files.length || input.webkitdirectory) onfiles(prepare([...input.files]));
    });
    const open = () => {
      // Any choice differs from this one: the same file again, and an empty folder too.
      const placeholder = new DataTransfer();
      placeholder.items.add(new File([], "."));
      input.files = placeholder.files;
      input.click();
    };
    return [button(text, open), input];
  }

  const choose = picker(`Choose ${noun}`, { multiple: true });
  const remove = () => {
    choose[0].focus();
    onremove();
  };
  const remover = button("Remove", remove, { hidden: true });
  const element = html(
    "div",
    { class: instead ? "drop slim" : "drop", role: "group", "aria-label": title },
    html("div", {}, html("strong", {}, title), chosen),
    instead,
    html(
      "div",
      { class: "row" },
      onremove && remover,
      choose,
      folders && picker("Choose a folder", { webkitdirectory: true }, insideFolder),
    ),
  );
  for (const name of ["dragover", "dragleave", "drop"]) {
    element.addEventListener(name, () => element.classList.toggle("over", name === "dragover"));
  }
  element.addEventListener("drop", async ({ dataTransfer }) => {
    if (dataTransfer.types.includes("Files")) onfiles(await dropped(dataTransfer));
  });

  function show(files) {
    const size = bytes(files.reduce((sum, file) => sum + file.size, 0));
    const what =
      files.length > 1
        ? count(files.length, "file")
        : html("span", { class: "name" }, files[0]?.name);
    fill(chosen, files.length ? [what, `, ${size}`] : hint);
    element.classList.toggle("filled", files.length > 0);
    remover.hidden = !files.length;
  }

  return { element, show };
}

export const EMPTY = { message: "That folder is empty, or has only hidden files." };

/** Says which files found no place. */
export const unusedNote = (files, why) =>
  files.length > 0 &&
  html(
    "p",
    { class: "error", role: "alert" },
    `Not used: ${files
      .slice(0, 8)
      .map(({ name }) => name)
      .join(", ")}${files.length > 8 ? " and more" : ""}. ${why}`,
  );

/** `fields` are texts, files or lists of files. Empty ones are left out. */
export function formOf(fields) {
  const form = new FormData();
  for (const [name, value] of Object.entries(fields)) {
    for (const item of [value].flat()) if (item !== "") form.append(name, item);
  }
  return form;
}

// Left to itself, a browser leaves the page for a file that is dropped on it.
for (const name of ["dragover", "drop"]) {
  addEventListener(
    name,
    (event) => event.dataTransfer.types.includes("Files") && event.preventDefault(),
  );
}
