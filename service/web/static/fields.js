// The controls of one operand. They judge nothing: the server says what is wrong, and where.
//
// A field has `read()`, `write(operand)`, `relabel(operand)`, which leaves what was typed, and
// `refuse(error)`, which gives the control at fault. Its `conversion` is a `conversionNote`.

import { errorNote } from "./api.js";
import { fieldAtFault } from "./blame.js";
import { conversionNote } from "./conversion.js";
import { button, fill, html, labelled, newId, select } from "./dom.js";
import { asLines, asList, parseList, parseOne, parseShape } from "./number-input.js";
import { exactly, inline, typeText } from "./text.js";

// The fields of a quantization: the label, the types that have it, the parser, and a first value.
const QUANTIZATION = {
  scale: ["Scale", /QUANT(?!.*PER_)|TENSOR_INT32/, parseOne, 1],
  zero_point: ["Zero point", /ASYMM(?!.*PER_)/, parseOne, 0],
  channel_scales: ["Channel scales", /PER_CHANNEL/, parseList, 1],
  channel_zero_points: ["Channel zero points", /ASYMM.*PER_CHANNEL/, parseList],
  channel_dim: ["Channel axis", /PER_CHANNEL/, parseOne, 0],
  block_scales: ["Block scales", /PER_BLOCK/, parseList, 1],
  block_zero_points: ["Block zero points", /PER_BLOCK/, parseList],
  block_size: ["Block size", /PER_BLOCK/, parseOne, 1],
  block_dim: ["Block axis", /PER_BLOCK/, parseOne, 0],
};

const textInput = (attributes) =>
  html("input", { autocomplete: "off", autocapitalize: "off", spellcheck: "false", ...attributes });

/** The frame of some controls: `refuse(error, control)` marks one, and `refuse()` none. */
export function framed(element, controls) {
  const slot = html("div", { id: newId() });
  element.append(slot);
  return (error, culprit = controls[0]) => {
    fill(slot, error && errorNote(error));
    for (const control of controls) {
      const isAtFault = Boolean(error) && control === culprit;
      control.setAttribute("aria-invalid", isAtFault);
      if (isAtFault) control.setAttribute("aria-describedby", slot.id);
      else control.removeAttribute("aria-describedby");
    }
    return culprit;
  };
}

function scalarControl(parameter, type) {
  const choices = type === "BOOL" ? { false: false, true: true } : parameter.choices;
  if (!choices) {
    return textInput({
      value: parameter.optional ? "" : (parameter.minimum ?? 1),
      placeholder: parameter.optional && `${parameter.default ?? "omitted"} (default)`,
    });
  }
  const options = Object.entries(choices).map(([name, code]) => [code, name]);
  const usual = options.find(([code]) => code === parameter.default)?.[1] ?? "omitted";
  return select(parameter.optional ? [["", `${usual} (default)`], ...options] : options);
}

export function scalarField(parameter, operand) {
  let type = operand?.type ?? parameter.types[0];
  const control = scalarControl(parameter, type);
  const conversion = conversionNote(read);
  const hint = html("p", { class: "hint" }, inline(parameter.description));
  const label = labelled(parameter.name, control);
  const element = html("div", { class: "field scalar" }, label, hint, conversion.element);
  control.addEventListener("input", () => conversion.set());

  function read() {
    return control.value.trim() ? { type, value: parseOne(control.value) } : undefined;
  }

  const relabel = (next) => (type = next.type);
  function write(next) {
    relabel(next);
    control.value = exactly(next.value);
  }

  if (operand) write(operand);
  const refuse = framed(element, [control]);
  return { name: parameter.name, parameter, element, conversion, read, write, relabel, refuse };
}

/** An input tensor or, with `isOutput`, what the caller declares of an output.
 *
 * Choosing a type changes nothing here: `onType(parameter, type)` converts the whole call. */
export function tensorField(parameter, operand, { onType, isOutput, name = parameter.name }) {
  const isOptional = isOutput || parameter.optional;
  const given = html("input", { type: "checkbox", oninput: () => give(given.checked) });
  const controls = {
    type: select(
      parameter.types.map((t) => [t, typeText(t)]),
      null,
      { oninput: () => onType(parameter, controls.type.value) },
    ),
    shape: textInput({ placeholder: isOutput && "inferred" }),
    values: html("textarea", { wrap: "off", spellcheck: "false", "aria-label": `${name} values` }),
  };
  const quantization = Object.entries(QUANTIZATION).map(([key, [label, types, parse, first]]) => {
    controls[key] = textInput();
    return { key, types, parse, first, group: labelled(label, controls[key]) };
  });
  const conversion = conversionNote(read);
  const body = html(
    "div",
    { oninput: ({ target }) => target !== controls.type && conversion.set() },
    html(
      "div",
      { class: "row" },
      labelled("Type", controls.type, { class: "labelled wide" }),
      labelled("Shape", controls.shape),
      quantization.map(({ group }) => group),
    ),
    !isOutput && [controls.values, conversion.element],
  );
  const element = html(
    "fieldset",
    { class: "field" },
    html("legend", {}, name),
    html("p", { class: "hint" }, inline(parameter.description)),
    isOptional &&
      html("label", { class: "check" }, given, isOutput ? "Declare its type" : "Give it"),
    body,
  );
  const mark = framed(element, [given, ...Object.values(controls)]);
  let type;

  function give(isGiven) {
    given.checked = isGiven || !isOptional;
    body.hidden = !given.checked;
  }

  function read() {
    if (!given.checked) return undefined;
    const shown = quantization.filter(({ group }) => !group.hidden);
    return {
      type,
      shape: parseShape(controls.shape.value),
      ...Object.fromEntries(shown.map(({ key, parse }) => [key, parse(controls[key].value)])),
      values: isOutput ? undefined : (parseList(controls.values.value) ?? []),
    };
  }

  function relabel(next) {
    controls.type.value = type = next.type;
    for (const { key, types, first, group } of quantization) {
      group.hidden = !types.test(type);
      controls[key].value = asList(next[key] ?? (type.includes("QUANT") ? first : undefined));
    }
  }

  const showType = () => (controls.type.value = type);

  function write(next) {
    relabel(next);
    give(true);
    controls.shape.value = next.shape?.length === 0 ? "[]" : asList(next.shape);
    if (isOutput) return;
    controls.values.value = asLines(next.values.flat(Infinity), next.shape);
    controls.values.rows = Math.min(controls.values.value.split("\n").length, 8);
  }

  function refuse(error) {
    if (!error || body.hidden) return mark(error, given);
    const usual = isOutput ? controls.type : controls.values;
    const named = controls[fieldAtFault(error.message, parameter.name)];
    return mark(error, named?.checkVisibility() ? named : usual);
  }

  write(operand ?? { type: parameter.types[0], ...(isOutput ? {} : { shape: [1], values: [0] }) });
  give(Boolean(operand));
  conversion.set();
  return { name, parameter, element, conversion, read, write, relabel, give, showType, refuse };
}

/** A parameter that takes any number of tensors. Its `items` are their fields. */
export function listField(parameter, operands, options) {
  const items = [];
  const list = html("div");
  const change = (edit) => () => {
    edit();
    list.dispatchEvent(new Event("input", { bubbles: true }));
  };
  function add(operand) {
    const name = `${parameter.name}.${items.length}`;
    items.push(tensorField(parameter, operand, { ...options, name }));
    list.append(items.at(-1).element);
  }
  (operands?.length ? operands : [undefined]).forEach(add);
  const more = button(
    "Add one",
    change(() => add(items.at(-1).read())),
  );
  const fewer = button(
    "Remove the last",
    change(() => items.length > 1 && items.pop().element.remove()),
  );
  const element = html(
    "div",
    { class: "several" },
    list,
    html("div", { class: "row" }, more, fewer),
  );
  const mark = framed(element, []);
  return {
    name: parameter.name,
    parameter,
    element,
    items,
    add,
    read: () => items.map((item) => item.read() ?? null),
    refuse: (error) => mark(error, element.querySelector("input, select")),
  };
}
