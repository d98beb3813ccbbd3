// The form of an operation, made from its declaration and filled with its example.

import { Refusal } from "./api.js";
import { fill, html, labelled, select } from "./dom.js";
import { arrayType, isQuantized, isTensor } from "./elements.js";
import { framed, listField, scalarField, tensorField } from "./fields.js";
import { toJson } from "./snippets.js";
import { CALL_PROFILE, PROFILES, WIDER_PROFILE, levelText, typeText } from "./text.js";

/** The forms that are not merely another without its last inputs. */
const fullForms = (forms) =>
  forms.filter(
    (form) =>
      !forms.some((other) => other.length > form.length && form.every((n) => other.includes(n))),
  );

/** A form cannot be filled with packed, per-block or complex elements. */
const hasField = (type) => !isTensor(type) || Boolean(arrayType(type));

/** Each row of the declaration, once for each type that its first variable may have. */
function typeChoices(rows) {
  const choices = new Map();
  for (const { types, feature_level } of rows) {
    for (const leading of Object.values(types)[0] ?? []) {
      const entries = Object.entries(types).map(([v, options]) => [
        v,
        options.includes(leading) ? leading : options[0],
      ]);
      if (!entries.every(([, type]) => hasField(type))) continue;
      const text = [...new Set(entries.map(([, type]) => typeText(type)))].join(", ");
      if (!choices.has(text))
        choices.set(text, { text, level: feature_level, types: Object.fromEntries(entries) });
    }
  }
  return [...choices.values()];
}

export function operationForm(declaration) {
  const { body, path } = declaration.example;
  if (body.graph) return graphForm(path, body);

  function field(parameter, operand, options) {
    const inRows = declaration.rows.flatMap((row) => row.types[parameter.type_variable] ?? []);
    const types = (parameter.types ?? [...new Set(inRows)]).filter(hasField);
    const single = options?.isOutput || types.some(isTensor) ? tensorField : scalarField;
    const make = parameter.variadic ? listField : single;
    return { ...parameter, ...make(parameter, types, operand, options) };
  }
  const declared = body.outputs ?? [];
  const inputs = new Map(declaration.inputs.map((p) => [p.name, field(p, body.inputs[p.name])]));
  const outputs = declaration.outputs.map((p, i) =>
    field(p, p.variadic ? declared.slice(i) : declared[i], { isOutput: true }),
  );

  const forms = fullForms(declaration.forms);
  const formText = (form) =>
    form.filter((n) => !forms.every((other) => other.includes(n))).join(", ");
  const exampleForm = forms.findIndex((form) =>
    Object.keys(body.inputs).every((name) => form.includes(name)),
  );
  const form = select(
    forms.map((f, i) => [i, formText(f) || "the shortest"]),
    exampleForm,
    { onchange: arrange },
  );
  const arithmetic = select(PROFILES, body.arithmetic ?? CALL_PROFILE);
  const shown = () => forms[form.value].map((name) => inputs.get(name));
  const inputArea = html("div", { class: "fields" });

  const choices = typeChoices(declaration.rows);
  const fits = ({ types }) =>
    [...inputs.values()].every((f) =>
      [f.read()].flat().every((x) => !x || !f.type_variable || x.type === types[f.type_variable]),
    );
  const typeOptions = choices.map(({ text, level }, i) => [i, `${text} (${levelText(level)})`]);
  const types = select(typeOptions, choices.findIndex(fits), {
    onchange: () => retype(choices[types.value]),
  });

  function arrange() {
    fill(
      inputArea,
      shown().map((input) => input.element),
    );
  }

  function retype({ types: chosen, level }) {
    if (!level && arithmetic.value === CALL_PROFILE) arithmetic.value = WIDER_PROFILE;
    const variable = (f) => f.type_variable in chosen;
    for (const input of [...inputs.values()].filter(variable)) {
      const [first, second] = shown().map((f) => f.read()?.scale);
      // An integer bias is counted in steps of the input's scale times the weights'.
      const isBias = input.name === "bias" && chosen[input.type_variable] === "TENSOR_INT32";
      input.retype(
        chosen[input.type_variable],
        isBias && first && second ? { scale: first * second } : {},
      );
    }
    for (const output of outputs.filter(variable)) {
      const type = chosen[output.type_variable];
      const fixed = output.fixed_quantization?.[type];
      output.retype(type, fixed);
      output.give(declared.length > 0 || (isQuantized(type) && !fixed && !output.quantized_like));
    }
  }

  function read() {
    const given = shown().map((input) => [input.name, input.read()]);
    const metadata = outputs.flatMap((output) => output.read() ?? null);
    const isNeeded = metadata.some(Boolean) || metadata.length > outputs.length;
    return {
      inputs: Object.fromEntries(given.filter(([, operand]) => operand)),
      outputs: isNeeded ? metadata : undefined,
      arithmetic: arithmetic.value === CALL_PROFILE ? undefined : arithmetic.value,
    };
  }

  /** The field, and the place in its list, that a problem document's `operand` names. */
  function find(operand) {
    const [, position] = operand.match(/^outputs\[(\d+)\]$/) ?? [];
    if (position) {
      const last = Math.min(position, outputs.length - 1);
      return [outputs[last], position - last];
    }
    const [, name, index] = operand.match(/^(?:inputs\[')?(\w+)(?:[.[](\d+))?/) ?? [];
    return [[...shown(), ...outputs].find((f) => f.name === name), index && Number(index)];
  }

  /** Puts the note beside the operand's field, and clears the others. Returns that field. */
  function refuse(note, operand = "") {
    const [culprit, index] = find(operand);
    for (const f of [...inputs.values(), ...outputs]) f.refuse(f === culprit ? note : null, index);
    return culprit?.element;
  }

  arrange();
  const settings = html(
    "div",
    { class: "row" },
    choices.length > 1 && labelled("Types", types, { class: "labelled widest" }),
    labelled("Arithmetic", arithmetic),
    forms.length > 1 && labelled("Form", form, { class: "labelled wide" }),
  );
  const outputArea = html(
    "div",
    { class: "fields" },
    outputs.map((output) => output.element),
  );
  const content = [
    settings,
    html("h3", {}, "Inputs"),
    inputArea,
    html("h3", {}, "Outputs"),
    outputArea,
  ];
  return { path, content, read, refuse };
}

/** Control flow exists only inside a graph, which is edited as JSON. */
function graphForm(path, body) {
  const text = html(
    "textarea",
    { rows: 24, wrap: "off", spellcheck: "false" },
    toJson(body, { width: 72 }),
  );
  const element = html(
    "div",
    { class: "field" },
    labelled("A graph that uses it, and the graph's inputs", text),
  );
  const mark = framed(element, [text]);
  function read() {
    try {
      return JSON.parse(text.value);
    } catch (error) {
      throw new Refusal(`This is not JSON: ${error.message}`);
    }
  }
  function refuse(note) {
    mark(note);
    return element;
  }
  return { path, content: element, read, refuse };
}
