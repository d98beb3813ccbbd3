// The model that the inspection and the comparison share: a dropped file, or a stored one.

import { send } from "./api.js";
import { fill, html, labelled, select } from "./dom.js";
import { dropZone, formOf } from "./drop.js";
import { storedList, storedPath } from "./stored-models.js";

const ZONE = {
  title: "Drop a model",
  hint: "A .tflite or .onnx file. The server does not keep it.",
  noun: "a model",
};

let dropped = null;
let chosen = null;

/** `ask(tool, fields)` posts a form to one of the model's routes. */
function modelAt(path, own, facts) {
  const inspections = new Map();
  const model = {
    ...facts,
    signature: "",
    ask: (tool, fields) =>
      send(`${path}/${tool}`, formOf({ ...own, signature: model.signature, ...fields })),
    inspect() {
      const { signature } = model;
      if (!inspections.has(signature)) {
        const report = model.ask("inspect").then((response) => response.json());
        report.catch(() => inspections.delete(signature));
        inspections.set(signature, report);
      }
      return inspections.get(signature);
    },
  };
  return model;
}

/** One view's controls. `onchange(model)` hears of another model or signature, or of none. */
export function modelChooser(view, onfiles, onchange) {
  const zone = dropZone(ZONE, onfiles);
  const stored = storedList(view);
  const signatures = html("div", { class: "signatures" });
  let [shown, shownSignature] = [null, undefined];

  function offerSignatures(model, names) {
    if (model !== shown || !names.length || signatures.firstChild) return;
    const choose = ({ target }) => {
      model.signature = target.value;
      update();
    };
    const options = [["", "none: the main graph"], ...names];
    fill(signatures, labelled("Signature", select(options, model.signature, { onchange: choose })));
  }

  function update() {
    if (chosen === shown && chosen?.signature === shownSignature) return;
    const model = chosen;
    if (signatures.querySelector("select")?.value !== model?.signature || model !== shown)
      fill(signatures);
    [shown, shownSignature] = [model, model?.signature];
    zone.show(model?.file ? [model.file] : []);
    stored.mark(model);
    onchange(model);
    model?.inspect().then(
      (report) =>
        offerSignatures(
          model,
          report.signatures.map(({ name }) => name),
        ),
      () => {}, // the view says why, when its own request is refused
    );
  }

  function open(argument) {
    if (!argument) chosen = dropped;
    else if (argument !== chosen?.argument) {
      const { path, name } = storedPath(argument);
      chosen = modelAt(path, {}, { name, argument });
    }
    stored.refresh();
    update();
  }

  function upload(file) {
    chosen = dropped = modelAt("/v1", { model: file }, { name: file.name, file });
    location.hash = view;
    update();
  }

  // The view's link names a stored model, so that both views stay with it.
  const place = () => (chosen?.argument ? `${view}/${chosen.argument}` : view);
  return { place, zone: zone.element, stored: stored.element, signatures, open, upload };
}
