// Transposes an operand when a flag such as `nchw` changes.

import { sizeOf } from "./elements.js";

/** The order that undoes another. */
export const inverse = (order) => order.map((_, axis) => order.indexOf(axis));

/** With its last axes in that order. A list with an entry for each axis is a shape. */
export function transposed(operand, lastAxes) {
  const { shape = [], values = [] } = operand;
  if (shape.length === 1 && values.length === lastAxes.length)
    return { ...operand, values: lastAxes.map((axis) => values[axis]) };
  const lead = shape.length - lastAxes.length;
  const isWhole = shape.every(Number.isInteger) && sizeOf(shape) === values.length;
  if (lead < 0 || !isWhole) return operand;

  const order = shape.map((_, axis) => (axis < lead ? axis : lead + lastAxes[axis - lead]));
  const places = order.reduce(
    (starts, axis) => {
      const stride = sizeOf(shape.slice(axis + 1));
      return starts.flatMap((at) => Array.from({ length: shape[axis] }, (_, i) => at + i * stride));
    },
    [0],
  );
  return {
    ...operand,
    shape: order.map((axis) => shape[axis]),
    values: places.map((place) => values[place]),
    channel_dim: operand.channel_scales && order.indexOf(operand.channel_dim),
  };
}
