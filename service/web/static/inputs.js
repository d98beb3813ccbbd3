// What a model runs on: a photo, a file or typed values for each input, and labels.

import { html, labelled } from "./dom.js";
import { dropZone, kindOf } from "./drop.js";
import { opened } from "./photo.js";
import { operandText } from "./text.js";

const stem = (file) => file.name.replace(/^.*\/|\.[^.]*$/g, "");

/** A zone for one file. Several, or one of a `foreign` kind, go to `pass`. */
function slot(texts, foreign, { onchange, pass }) {
  function change(file) {
    self.take(file);
    onchange();
  }
  const isOwn = (files) => files.length === 1 && !foreign.includes(kindOf(files[0]));
  const zone = dropZone(
    texts,
    (files) => (isOwn(files) ? change(files[0]) : pass(files)),
    () => change(null),
  );
  const take = (file) => zone.show((self.file = file) ? [file] : []);
  const self = { element: zone.element, file: null, take };
  return self;
}

function inputSlot(input, takesPhoto, listeners) {
  const typed = html("input", { value: input.zero_point ?? 0, spellcheck: "false" });
  const name = html("span", { class: "name" }, input.name);
  const texts = takesPhoto
    ? { title: "Drop a photo", hint: ["Or a .npy or .bin file, for ", name], noun: "a photo" }
    : {
        title: input.name,
        hint: `${operandText(input)}. Drop a .npy or .bin file, or type it.`,
        noun: "a file",
        instead: labelled("Values, or one for every element", typed),
      };

  /** As JSON. */
  function values() {
    const parts = typed.value.split(/[\s,;]+/).filter(Boolean);
    return parts.length === 1 || typed.value.includes("[") ? typed.value : `[${parts}]`;
  }

  return Object.assign(slot(texts, ["model", "labels"], listeners), { name: input.name, values });
}

function labelSlot({ labels, value_labels }, listeners) {
  const [own] = Object.values({ ...labels, ...value_labels });
  const hint = own
    ? `Optional: the model has ${own.length.toLocaleString("en")} of its own.`
    : "Optional: one on each line.";
  return slot(
    { title: "Drop labels", hint, noun: "labels" },
    ["model", "photo", "tensor"],
    listeners,
  );
}

/** `report` is the model's inspection. `pass(files)` hears of files that belong elsewhere. */
export function inputZones(report, { oninput, onlabels, pass }) {
  const photoName = report.photos[0]?.input;
  const slots = report.inputs.map((x) =>
    inputSlot(x, x.name === photoName, { onchange: oninput, pass }),
  );
  const photo = slots.find(({ name }) => name === photoName);
  const labels = labelSlot(report.metadata, { onchange: onlabels, pass });
  const isPicture = ({ file }) => file && kindOf(file) !== "tensor";

  /** The form's fields, and the first photo among them. */
  async function read() {
    const pictures = await Promise.all(slots.map((x) => isPicture(x) && opened(x.file)));
    const input = slots.map((x, i) => pictures[i]?.upload ?? x.file ?? x.values());
    return { fields: { input, labels: labels.file ?? "" }, picture: pictures.find(Boolean) };
  }

  /** Puts files that came together in their places, and gives back those that have none. */
  function take(files) {
    if (files.labels) labels.take(files.labels);
    const spare = files.photo && !photo ? [files.photo] : [];
    const free = new Map(slots.map((x) => [x.name, x]));
    const put = (name, file) => {
      free.get(name).take(file);
      free.delete(name);
    };
    if (files.photo && photo) put(photoName, files.photo);
    // A tensor goes to the input of its name, or else to the next that is free.
    const rest = [];
    for (const file of files.tensors) {
      if (free.has(stem(file))) put(stem(file), file);
      else rest.push(file);
    }
    for (const file of rest) {
      if (free.size) put(free.keys().next().value, file);
      else spare.push(file);
    }
    return spare;
  }

  const others = slots.filter((x) => x !== photo);
  const zones = photo ? [photo, labels, ...others] : [...others, labels];
  return {
    element: html(
      "div",
      { class: "zones" },
      zones.map(({ element }) => element),
    ),
    read,
    take,
    hasFile: () => slots.some(({ file }) => file),
    lacksPhoto: () => photo && !photo.file,
    photo: () => (photo && isPicture(photo) ? photo.file : undefined),
  };
}
