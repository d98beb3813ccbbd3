// The form of an operation, made from its declaration and filled with its example.

import { fill, html, labelled, select } from "./dom.js";
import { toJson } from "./json.js";
import { fieldNamed, operandFields, singles } from "./operands.js";
import { retyper } from "./retyping.js";
import { CALL_PROFILE, PROFILES, levelText, typeText } from "./text.js";

/** Chooses among the forms that are not merely another without its last inputs. */
function formChooser({ forms: all, example }, oninput) {
  const covers = (form, names) => names.every((name) => form.includes(name));
  const forms = all.filter((form) => !all.some((x) => x.length > form.length && covers(x, form)));
  const text = (form) => form.filter((name) => !forms.every((x) => x.includes(name))).join(", ");
  const control = select(
    forms.map((form, i) => [i, text(form) || "the shortest"]),
    forms.findIndex((form) => covers(form, Object.keys(example.body.inputs))),
    { oninput },
  );
  return {
    element: forms.length > 1 && labelled("Form", control, { class: "labelled wide" }),
    names: () => forms[control.value],
  };
}

/** `show(types)` selects the choice that has these types, if any does. */
function typeChooser(choices, onChoice) {
  const options = choices.map(({ types, feature_level }, i) => {
    const names = new Set(Object.values(types).map(typeText));
    return [i, `${[...names].join(", ")} (${levelText(feature_level)})`];
  });
  const control = select(options, 0, { oninput: () => onChoice(choices[control.value].types) });
  control.append(html("option", { value: -1, disabled: true }, "as chosen below"));
  const has = (types) => (choice) =>
    Object.entries(choice.types).every(([variable, type]) => (types[variable] ?? type) === type);
  return {
    element: choices.length > 1 && labelled("Types", control, { class: "labelled widest" }),
    show: (types) => (control.value = choices.findIndex(has(types))),
  };
}

export function operationForm(declaration) {
  const { body: example, path } = declaration.example;
  let asked = null; // types that are chosen, and that the fields do not have yet
  let converting = null;
  // The server moves to a wider arithmetic for types that need it, and back to this one after.
  let preferred = example.arithmetic ?? CALL_PROFILE;

  const fields = operandFields(declaration, (parameter, type) => {
    asked = { [parameter.type_variable ?? parameter.name]: type };
  });
  const retyping = retyper(path, fields);
  const types = typeChooser(declaration.type_choices, (chosen) => (asked = chosen));
  const form = formChooser(declaration, arrange);
  const arithmetic = select(PROFILES, preferred, { oninput: () => (preferred = arithmetic.value) });
  const shown = () => form.names().map((name) => fields.inputs.find((x) => x.name === name));
  const elements = (some) => some.map((field) => field.element);
  const inputArea = html("div", { class: "fields" });

  function arrange() {
    fill(inputArea, elements(shown()));
  }

  function current() {
    const given = shown().map((input) => [input.name, input.read()]);
    const metadata = singles(fields.outputs).map((output) => output.read() ?? null);
    const isNeeded = metadata.some(Boolean) || metadata.length > fields.outputs.length;
    return {
      inputs: Object.fromEntries(given.filter(([, operand]) => operand)),
      outputs: isNeeded ? metadata : undefined,
      arithmetic: arithmetic.value === CALL_PROFILE ? undefined : arithmetic.value,
    };
  }

  /** Makes the choosers say what the fields hold. */
  function showTypes() {
    const held = {};
    for (const field of singles([...fields.outputs, ...shown()]).filter((x) => x.read())) {
      field.showType?.();
      held[field.parameter.type_variable] = field.read().type;
    }
    types.show(held);
  }

  async function convert() {
    const state = () => toJson([asked, current()]);
    try {
      while (asked) {
        const before = state();
        const rest = { types: asked, outputs: current().outputs, arithmetic: preferred };
        const answer = await retyping.ask(singles(shown()), rest);
        if (state() !== before) continue; // or it would overwrite what was typed meanwhile
        asked = null;
        retyping.apply(answer);
        arithmetic.value = answer.arithmetic;
        types.show(answer.types);
      }
    } catch (error) {
      asked = null;
      showTypes();
      throw error;
    }
  }

  /** The request's body, once the fields have the types that were chosen. */
  async function read() {
    await (converting ??= convert().finally(() => (converting = null)));
    return current();
  }

  /** Puts an error beside its operand, and clears the others. Gives the control at fault. */
  function refuse(error) {
    const all = [...fields.inputs, ...fields.outputs];
    for (const field of new Set([...all, ...singles(all)])) field.refuse(null);
    return error && fieldNamed(error.operand, { ...fields, inputs: shown() })?.refuse(error);
  }

  arrange();
  showTypes();
  const content = [
    html("div", { class: "row" }, types.element, labelled("Arithmetic", arithmetic), form.element),
    html("h3", {}, "Inputs"),
    inputArea,
    html("h3", {}, "Outputs"),
    html("div", { class: "fields" }, elements(fields.outputs)),
  ];
  return { path, content, read, refuse };
}
