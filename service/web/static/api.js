// Requests to the server that sent the page, with its API key if it wants one.

import { html, labelled } from "./dom.js";
import { fromJson } from "./json.js";
import { inline } from "./text.js";

let key = ""; // kept in memory only
let asking = null;

export const needsKey = () => key !== "";
export const keyHeader = () => (key ? { "X-API-Key": key } : {});
export const address = (path) => new URL(`.${path}`, location.href).href;

export class Refusal extends Error {
  constructor(detail, operand) {
    super(detail);
    this.operand = operand;
  }
}

function askForKey() {
  const input = html("input", { type: "password", required: true, autocomplete: "off" });
  const form = html(
    "form",
    { method: "dialog" },
    html("h2", {}, "This server needs its API key"),
    html("p", { class: "hint" }, "The page forgets it when you leave."),
    labelled("API key", input),
    key && html("p", { class: "error", role: "alert" }, "That key is wrong."),
    html("button", { class: "primary" }, "Continue"),
  );
  const dialog = html("dialog", { "aria-label": "API key" }, form);
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) =>
    dialog.addEventListener("close", () => {
      if (!input.value.trim()) return dialog.showModal();
      // A header holds bytes, and the server compares UTF-8.
      key = String.fromCharCode(...new TextEncoder().encode(input.value.trim()));
      dialog.remove();
      asking = null;
      resolve();
    }),
  );
}

/** A GET, or with a body (JSON text or FormData) a POST. Throws a Refusal unless it succeeds. */
export async function send(path, body) {
  const offered = key;
  const headers = keyHeader();
  if (typeof body === "string") headers["Content-Type"] = "application/json";
  const response = await fetch(address(path), {
    method: body ? "POST" : "GET",
    headers,
    body,
  }).catch(() => {
    const files = body instanceof FormData ? ", or a file has changed since you chose it" : "";
    throw new Refusal(`The server cannot be reached${files}.`);
  });
  if (response.status === 401) {
    if (offered === key) await (asking ??= askForKey());
    return send(path, body);
  }
  if (response.ok) return response;
  const problem = await response.json().catch(() => ({}));
  throw new Refusal(problem.detail ?? `The server answered ${response.status}.`, problem.operand);
}

export const request = async (path, body) => (await send(path, body)).json();

/** For answers with `values`: it keeps the digits of 64-bit integers. */
export const requestExactly = async (path, body) => fromJson(await (await send(path, body)).text());

export const errorNote = (error) =>
  html("p", { class: "error", role: "alert" }, inline(error.message));

/** Runs tasks whose results share `region`, and shows only what the latest gives. */
export function latestOnly(region) {
  let latest = 0;
  return async (task, show, refuse) => {
    const turn = ++latest;
    region.setAttribute("aria-busy", "true");
    const finish = await task().then(
      (result) => () => show(result),
      (error) => () => refuse(error),
    );
    if (turn !== latest) return;
    region.removeAttribute("aria-busy");
    finish();
  };
}
