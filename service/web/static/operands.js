// The fields of all an operation's inputs and outputs, made from its declaration.

import { isTensor } from "./elements.js";
import { listField, scalarField, tensorField } from "./fields.js";
import { inverse, transposed } from "./layout.js";

/** The fields, with each list as its items. */
export const singles = (fields) => fields.flatMap((field) => field.items ?? field);

/** `onType(parameter, type)` hears when a type is chosen for one of them. */
export function operandFields(declaration, onType) {
  function field(declared, operand, isOutput) {
    const inRows = declaration.rows.flatMap((row) => row.types[declared.type_variable] ?? []);
    const parameter = { ...declared, types: declared.types ?? [...new Set(inRows)] };
    const single = isOutput || parameter.types.some(isTensor) ? tensorField : scalarField;
    return (parameter.variadic ? listField : single)(parameter, operand, { onType, isOutput });
  }
  const { inputs: given, outputs: declared = [] } = declaration.example.body;
  const inputs = declaration.inputs.map((p) => field(p, given[p.name], false));
  const outputs = declaration.outputs.map((p, i) =>
    field(p, p.variadic ? declared.slice(i) : declared[i], true),
  );
  for (const flag of inputs.filter(({ parameter }) => parameter.transposes)) follow(flag, inputs);
  for (const input of inputs) forgetOnRescaling(input, [...inputs, ...outputs]);
  return { inputs, outputs };
}

/** A bias or a pad value stands for another number once the scales that it counts in change. */
function forgetOnRescaling({ parameter, conversion }, fields) {
  for (const { element } of fields.filter(({ name }) => parameter.counted_in?.includes(name)))
    element.addEventListener("input", ({ target }) => target.matches("input") && conversion.set());
}

/** When a flag such as `nchw` changes, the inputs that it describes keep their meaning. */
function follow(flag, inputs) {
  const isSet = () => Boolean(flag.read()?.value ?? flag.parameter.default);
  let wasSet = isSet();
  flag.element.addEventListener("input", () => {
    if (wasSet === isSet()) return;
    wasSet = !wasSet;
    for (const { name, read, write, conversion } of inputs) {
      const axes = flag.parameter.transposes[name];
      if (!axes || !read()?.shape) continue;
      const turned = (operand) => operand && transposed(operand, wasSet ? axes : inverse(axes));
      write(turned(read()));
      conversion.set(turned(conversion.original), conversion.rounding);
    }
  });
}

/** The field that a problem document's `operand` names. */
export function fieldNamed(operand = "", { inputs, outputs }) {
  const [, position] = operand.match(/^outputs\[(\d+)\]$/) ?? [];
  if (position) return singles(outputs)[position];
  const name = operand.match(/^inputs\['(.*)'\]$/)?.[1] ?? operand;
  return [...inputs, ...singles(inputs), ...outputs].find((field) => field.name === name);
}
