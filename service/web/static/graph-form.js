// The form of control flow, which exists only inside a graph and so is edited as JSON.

import { Refusal } from "./api.js";
import { html, labelled } from "./dom.js";
import { framed } from "./fields.js";
import { fromJson, toJson } from "./json.js";

export function graphForm({ example: { path, body } }) {
  const text = html(
    "textarea",
    { rows: 24, wrap: "off", spellcheck: "false" },
    toJson(body, { width: 72 }),
  );
  const content = html(
    "div",
    { class: "field" },
    labelled("A graph that uses it, and the graph's inputs", text),
  );
  function read() {
    try {
      return fromJson(text.value);
    } catch (error) {
      throw new Refusal(`This is not JSON: ${error.message}`);
    }
  }
  return { path, content, read, refuse: framed(content, [text]) };
}
