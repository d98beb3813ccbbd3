// The report as a file of its own.

import { embedded, html } from "./dom.js";
import { reportView } from "./report.js";

const { report, model, dump } = embedded("data");
const name = (text) => html("span", { class: "name" }, text);
const heading = html("h1", {}, name(model), html("small", {}, " compared with "), name(dump));
document.body.append(html("main", {}, heading, reportView(report)));
