// A request as a curl command and as Python, which print its answer in numbers.

import { address, needsKey } from "./api.js";
import { button, card, fill, html } from "./dom.js";
import { toJson } from "./json.js";

const PYTHON_WORDS = { true: "True", false: "False", null: "None" };

const shellQuoted = (text) => `'${text.replaceAll("'", "'\\''")}'`;

const curl = (path, body) =>
  [
    `curl ${shellQuoted(address(path))}`,
    needsKey() && '-H "X-API-Key: $OPSERVE_API_KEY"',
    "-H 'Content-Type: application/json'",
    `-d ${shellQuoted(toJson(body, { width: 76 }))}`,
  ]
    .filter(Boolean)
    .join(" \\\n  ");

function python(path, body) {
  const headers = needsKey() ? ', headers={"X-API-Key": os.environ["OPSERVE_API_KEY"]}' : "";
  return `${needsKey() ? "import os\n" : ""}import httpx

body = ${toJson(body, { width: 76, words: PYTHON_WORDS })}
response = httpx.post(${JSON.stringify(address(path))}, json=body${headers}, timeout=None)
print(response.json())`;
}

export function snippets() {
  const writers = { curl, Python: python };
  let [language, call] = ["curl", null];
  const code = html("pre", { tabindex: 0, role: "group", "aria-label": "The call" });
  const status = html("span", { class: "hint", role: "status" });
  const tabs = Object.keys(writers).map((name) => button(name, () => show(call, name)));

  function show(nextCall, nextLanguage = language) {
    [call, language] = [nextCall, nextLanguage];
    for (const tab of tabs) tab.setAttribute("aria-pressed", tab.textContent === language);
    fill(code, call && writers[language](...call));
    fill(status);
  }

  async function copy() {
    try {
      await navigator.clipboard.writeText(code.textContent);
      fill(status, "Copied.");
    } catch {
      // Browsers keep the clipboard from pages that come over plain HTTP from another machine.
      getSelection().selectAllChildren(code);
      fill(
        status,
        document.execCommand("copy") ? "Copied." : "Selected; copy it with the keyboard.",
      );
    }
  }

  const bar = html(
    "div",
    { class: "row" },
    html("div", { class: "segments" }, tabs),
    button("Copy", copy),
    status,
  );
  return {
    element: card("The call", bar, code),
    show: (path, body) => show([`${path}?values=true`, body]),
  };
}
