// The report as a file of its own.

import { html } from "./dom.js";
import { reportView } from "./report.js";

const { report, model, dump } = JSON.parse(document.getElementById("data").textContent);
const name = (text) => html("span", { class: "name" }, text);
const heading = html("h1", {}, name(model), html("small", {}, " compared with "), name(dump));
document.body.append(html("main", {}, heading, reportView(report)));
