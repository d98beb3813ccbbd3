// The controls of one operand. They judge nothing: the server says what is wrong, and where.

import { button, fill, html, labelled, newId, select } from "./dom.js";
import {
  elementsOf,
  fromReal,
  isPerChannel,
  isQuantized,
  isTensor,
  sizeOf,
  toReal,
} from "./elements.js";
import { exactly, inline, typeText } from "./text.js";

// The quantization that a field starts with on changing to a type.
const STARTING = {
  TENSOR_QUANT8_ASYMM: { scale: 0.5, zero_point: 128 },
  TENSOR_QUANT16_ASYMM: { scale: 0.125, zero_point: 0 },
};
const STARTING_SCALE = 0.5;

function parseNumber(word) {
  if (/^[+-]?\d{16,}$/.test(word)) return BigInt(word);
  if (/^[+-]?inf(inity)?$/i.test(word)) return word[0] === "-" ? "-Infinity" : "Infinity";
  if (/^(true|false)$/i.test(word)) return word.length === 4;
  if (/^nan$/i.test(word)) return "NaN";
  return Number.isFinite(Number(word)) ? Number(word) : word;
}

const parseList = (text, separators = /[\s,;[\]]+/) =>
  text.split(separators).filter(Boolean).map(parseNumber);
const parseOptional = (input) => (input.value.trim() ? parseNumber(input.value.trim()) : undefined);
const textInput = (value, attributes) =>
  html("input", {
    value,
    autocomplete: "off",
    autocapitalize: "off",
    spellcheck: "false",
    ...attributes,
  });

/** A line for each row of an image or a matrix, in aligned columns. */
function asLines(elements, shape) {
  const perLine = Math.max(1, sizeOf(shape.slice(shape.length === 4 ? 2 : -1)));
  const words = elements.map(exactly);
  const width = Math.max(0, ...words.map((word) => word.length));
  return words
    .map((word, i) => (i ? (i % perLine ? " " : "\n") : "") + word.padStart(width))
    .join("");
}

/** The frame of a control: `refuse(note)` puts an error beside it, and `refuse()` takes it away. */
export function framed(element, controls) {
  const slot = html("div", { id: newId() });
  element.append(slot);
  for (const control of controls) control.setAttribute("aria-describedby", slot.id);
  return (note) => {
    fill(slot, note);
    for (const control of controls) control.setAttribute("aria-invalid", Boolean(note));
  };
}

function scalarControl(parameter, type, value) {
  const choices = type === "BOOL" ? { false: false, true: true } : parameter.choices;
  if (!choices) {
    const start = value ?? (parameter.optional ? "" : (parameter.minimum ?? 1));
    return textInput(exactly(start), {
      placeholder: parameter.optional && `${parameter.default ?? "omitted"} (default)`,
    });
  }
  const options = Object.entries(choices).map(([name, code]) => [code, name]);
  const usual = options.find(([code]) => code === parameter.default)?.[1] ?? "omitted";
  return select(
    parameter.optional ? [["", `${usual} (default)`], ...options] : options,
    value ?? "",
  );
}

export function scalarField(parameter, types, operand) {
  let type = operand?.type ?? types[0];
  const control = scalarControl(parameter, type, operand?.value);
  const hint = html("p", { class: "hint" }, inline(parameter.description));
  const element = html("div", { class: "field scalar" }, labelled(parameter.name, control), hint);
  const read = () => (control.value.trim() ? { type, value: parseOptional(control) } : undefined);
  return { element, read, refuse: framed(element, [control]), retype: (next) => (type = next) };
}

/** An input tensor or, with `isOutput`, what the caller declares of an output. */
export function tensorField(
  parameter,
  types,
  operand,
  { isOutput = false, name = parameter.name } = {},
) {
  const start = operand ?? { type: types[0], ...(isOutput ? {} : { shape: [1], values: [0] }) };
  const type = select(
    types.map((t) => [t, typeText(t)]),
    start.type,
    { onchange: () => retype(type.value) },
  );
  const shape = textInput(start.shape?.join(", "), { placeholder: isOutput && "inferred" });
  const [scale, zeroPoint, channelScales, channelDim] = [0, 1, 2, 3].map(() => textInput());
  const values = html("textarea", {
    wrap: "off",
    spellcheck: "false",
    "aria-label": `${name} values`,
  });
  const isOptional = isOutput || parameter.optional;
  const given = html("input", {
    type: "checkbox",
    checked: Boolean(operand) || !isOptional,
    onchange: arrange,
  });
  const groups = {
    scale: labelled("Scale", scale),
    zeroPoint: labelled("Zero point", zeroPoint),
    channelScales: labelled("Channel scales", channelScales),
    channelDim: labelled("Channel axis", channelDim),
  };
  const row = html(
    "div",
    { class: "row" },
    labelled("Type", type, { class: "labelled wide" }),
    labelled("Shape", shape),
    Object.values(groups),
  );
  const body = html("div", {}, row, !isOutput && values);
  const element = html(
    "fieldset",
    { class: "field" },
    html("legend", {}, name),
    html("p", { class: "hint" }, inline(parameter.description)),
    isOptional &&
      html("label", { class: "check" }, given, isOutput ? "Declare its type" : "Give it"),
    body,
  );
  let shownType = start.type;

  function arrange() {
    body.hidden = !given.checked;
    groups.scale.hidden = !isQuantized(shownType) && shownType !== "TENSOR_INT32";
    groups.zeroPoint.hidden = !shownType.includes("ASYMM");
    groups.channelScales.hidden = groups.channelDim.hidden = !isPerChannel(shownType);
  }

  function write(next) {
    type.value = shownType = next.type;
    scale.value = next.scale ? exactly(next.scale) : "";
    zeroPoint.value = next.zero_point ?? 0;
    channelScales.value = next.channel_scales?.map(exactly).join(", ") ?? "";
    channelDim.value = next.channel_dim ?? 0;
    if (next.values) values.value = asLines(elementsOf(next), next.shape);
    values.rows = Math.min(values.value.split("\n").length, 8);
    arrange();
  }

  function current() {
    const sizes = parseList(shape.value, /[\s,x×()[\]]+/);
    const ifShown = (group, value) => (groups[group].hidden ? undefined : value);
    return {
      type: shownType,
      shape: sizes.length ? sizes : undefined,
      scale: ifShown("scale", parseOptional(scale)),
      zero_point: ifShown("zeroPoint", parseOptional(zeroPoint)),
      channel_scales: ifShown("channelScales", parseList(channelScales.value)),
      channel_dim: ifShown("channelDim", parseOptional(channelDim)),
      values: isOutput ? undefined : parseList(values.value),
    };
  }

  /** Changes the type, keeping the real numbers that the elements stand for. */
  function retype(nextType, quantization = {}) {
    const before = current();
    const next = { type: nextType, shape: (before.shape ?? []).map(Number) };
    if (isQuantized(nextType)) Object.assign(next, STARTING[nextType] ?? { scale: STARTING_SCALE });
    if (isPerChannel(nextType))
      next.channel_scales = Array(Math.min(next.shape[0] || 1, 4096)).fill(1);
    Object.assign(next, quantization);
    write({
      ...next,
      values: before.values?.map((element) => fromReal(toReal(element, before), next)),
    });
  }

  write(start);
  return {
    element,
    read: () => (given.checked ? current() : undefined),
    refuse: framed(element, [isOutput ? type : values]),
    retype,
    give(isGiven) {
      given.checked = isGiven;
      arrange();
    },
  };
}

/** A parameter that takes any number of tensors. */
export function listField(parameter, types, operands, options = {}) {
  const items = [];
  const list = html("div");
  const change = (edit) => () => {
    edit();
    list.dispatchEvent(new Event("input", { bubbles: true }));
  };
  function add(operand) {
    const name = `${parameter.name}.${items.length}`;
    items.push(tensorField(parameter, types.filter(isTensor), operand, { ...options, name }));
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
  const refuseAll = framed(element, []);
  return {
    element,
    read: () => items.map((item) => item.read() ?? null),
    refuse(note, index) {
      items.forEach((item, i) => item.refuse(i === index ? note : null));
      refuseAll(items[index] ? null : note);
    },
    retype: (...to) => items.forEach((item) => item.retype(...to)),
    give: (isGiven) => items.forEach((item) => item.give(isGiven)),
  };
}
