// Has the server put a form's call in other types. It knows the rules, and fits the scales.

import { requestExactly } from "./api.js";
import { toJson } from "./json.js";
import { fieldNamed, singles } from "./operands.js";

const byName = (fields, operandOf) =>
  Object.fromEntries(fields.map((field) => [field.name, operandOf(field)]));

/** `fields` are the form's inputs and outputs, while they still hold its example. */
export function retyper(path, fields) {
  const readable = byName(singles(fields.inputs), (field) => field.read());

  /** The answer for these inputs, and as `unread` those whose text the server refused.
   *
   * Another type may be just what mends them, so they go as they were when it last read them. */
  async function ask(inputs, rest) {
    const unread = new Set();
    for (;;) {
      const body = toJson({
        ...rest,
        inputs: byName(inputs, (x) => (unread.has(x) ? readable[x.name] : x.read())),
        originals: byName(inputs, (x) => x.read() && x.conversion.original),
      });
      try {
        return { ...(await requestExactly(`${path}/retype?values=true`, body)), unread };
      } catch (error) {
        const field = fieldNamed(error.operand, fields);
        if (rest.outputs && singles(fields.outputs).includes(field))
          return ask(inputs, { ...rest, outputs: undefined });
        if (!inputs.includes(field) || unread.has(field) || !readable[field.name]) throw error;
        unread.add(field);
      }
    }
  }

  /** For a field that is not in the call, so that it is ready to be. */
  function leaveOut(field, types) {
    const type = types[field.parameter.type_variable ?? field.parameter.name];
    if (type) field.relabel({ type });
    field.give?.(false);
  }

  function apply({ inputs, outputs, originals, rounding, types, unread }) {
    Object.assign(readable, inputs);
    for (const field of singles(fields.inputs)) {
      const { name, conversion } = field;
      const isConverted = name in inputs && !unread.has(field);
      if (isConverted) field.write(inputs[name]);
      else if (name in inputs) field.relabel(inputs[name]);
      else leaveOut(field, types);
      conversion.set(...(isConverted ? [originals[name], rounding[name]] : []));
    }
    while (outputs?.length > singles(fields.outputs).length) fields.outputs.at(-1).add();
    singles(fields.outputs).forEach((field, i) =>
      outputs?.[i] ? field.write(outputs[i]) : leaveOut(field, types),
    );
  }

  return { ask, apply };
}
