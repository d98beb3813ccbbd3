// The isolated and the accumulated difference along the layers.

import { fill, html, svg } from "./dom.js";
import { number } from "./text.js";

const HEIGHT = 280;
const [TOP, BOTTOM, SIDE] = [44, 40, 46];
const FLOOR = HEIGHT - BOTTOM;
const LABEL_WIDTH = 8; // of a character
const UNITS = ["steps", "relative"];

/** Logarithmic above a knee, and linear below it, so that 0 has a place. */
function axis(unit, layers) {
  const sizes = layers
    .flatMap((layer) => [layer.isolated?.max, layer.accumulated?.max, layer.allowed])
    .filter((size) => size > 0);
  const lowest = sizes.reduce((a, b) => Math.min(a, b), 1);
  const knee = unit === "steps" ? 1 : 10 ** Math.max(Math.floor(Math.log10(lowest)), -8);
  const highest = sizes.reduce((a, b) => Math.max(a, b), 4 * knee);
  const share = (size) => Math.log1p(size / knee) / Math.log1p(highest / knee);
  // A difference that is not finite comes as null.
  const y = (size) => FLOOR - (FLOOR - TOP) * share(size ?? highest);
  const ticks = [0];
  for (let power = knee; power <= highest; power *= 10) {
    for (const tick of highest / knee > 1000 ? [power] : [power, 2 * power, 5 * power]) {
      if (tick <= highest && y(ticks.at(-1)) - y(tick) >= 16) ticks.push(tick);
    }
  }
  return { unit, y, ticks };
}

function key(reference) {
  const swatch = (kind, text) => html("span", {}, html("i", { class: kind }), text);
  return html(
    "ul",
    { class: "key" },
    html(
      "li",
      {},
      html("span", {}, html("b", {}, "Isolated"), ", from the device's own inputs:"),
      ["exact", "rounding", "fault"].map((verdict) => swatch(verdict, verdict)),
      swatch("allowed", "what rounding could explain"),
    ),
    html(
      "li",
      {},
      html("span", {}, html("b", {}, "Accumulated"), ", from the model's inputs:"),
      swatch("accumulated", `against ${reference}`),
    ),
  );
}

/** `layers` have been checked. `choose(layer)` hears of an arrow key, `visit(layer)` of a click or Enter. */
export function chart(layers, reference, { choose, visit }) {
  const units = UNITS.filter((unit) => layers.some((layer) => layer.unit === unit));
  const axes = units.map((unit) =>
    axis(
      unit,
      layers.filter((layer) => layer.unit === unit),
    ),
  );
  const y = (layer, size) => axes[units.indexOf(layer.unit)].y(size);
  const cursor = svg("rect", { class: "cursor", y: TOP - 6, height: FLOOR - TOP + 12, rx: 3 });
  const drawing = svg("svg", { height: HEIGHT, "aria-hidden": "true" });
  let [chosen, pitch] = [0, 0];
  const x = (i) => SIDE + (i + 0.5) * pitch;

  function ruler({ unit, y, ticks }, side, right) {
    const at = side ? { x: right + 6 } : { x: SIDE - 6, "text-anchor": "end" };
    return [
      svg(
        "text",
        { y: 12, ...(side ? { x: right + SIDE, "text-anchor": "end" } : { x: 0 }) },
        side ? `floats (${unit})` : `largest difference (${unit})`,
      ),
      ticks.map((tick) => [
        !side && svg("line", { class: "grid", x1: SIDE, x2: right, y1: y(tick), y2: y(tick) }),
        svg("text", { ...at, y: y(tick) + 4 }, number(tick, 1)),
      ]),
    ];
  }

  function bar(layer, i) {
    const [width, top] = [
      Math.min(Math.max(0.6 * pitch, layer.fault ? 3 : 1), 22),
      Math.min(y(layer, layer.isolated?.max), FLOOR - 3),
    ];
    return svg("rect", {
      class: layer.verdict,
      x: x(i) - width / 2,
      y: top,
      width,
      height: FLOOR - top,
    });
  }

  function flags(width) {
    let free = 0; // where the last label ended
    return layers.map((layer, i) => {
      if (!layer.fault) return null;
      const text = `${layer.operation} ${layer.op}`;
      const start = Math.max(
        Math.min(x(i) - (text.length * LABEL_WIDTH) / 2, width - text.length * LABEL_WIDTH),
        0,
      );
      const fits = start >= free;
      if (fits) free = start + (text.length + 1) * LABEL_WIDTH;
      return svg(
        "g",
        { class: "flag" },
        svg("line", { x1: x(i), x2: x(i), y1: TOP - 4, y2: y(layer, layer.isolated?.max) }),
        svg("path", { d: `M${x(i) - 5},${TOP - 12}h10l-5,8z` }),
        fits && svg("text", { x: start + (text.length * LABEL_WIDTH) / 2, y: TOP - 16 }, text),
      );
    });
  }

  function draw() {
    const width = frame.clientWidth;
    if (!width) return;
    const right = width - (axes.length > 1 ? SIDE : 4);
    pitch = (right - SIDE) / layers.length;
    const bound = layers.map((layer, i) => `V${y(layer, layer.allowed ?? 0)}H${x(i + 0.5)}`);
    const points = layers.flatMap((layer, i) =>
      layer.accumulated ? [[x(i), y(layer, layer.accumulated.max), layer.unit]] : [],
    );
    // The line breaks where the unit changes.
    const line = points.map(
      ([x, y, unit], i) => `${points[i - 1]?.[2] === unit ? "L" : "M"}${x},${y}h0`,
    );
    const every = Math.ceil(40 / pitch);
    const hint = (layer) => `${layer.operation} ${layer.op}: ${layer.verdict}`;
    fill(
      drawing,
      svg("path", { class: "allowed", d: `M${SIDE},${FLOOR}${bound.join("")}V${FLOOR}` }),
      cursor,
      axes.map((each, side) => ruler(each, side, right)),
      layers.map(bar),
      svg("path", { class: "accumulated", d: line.join("") }),
      pitch >= 10 && points.map(([cx, cy]) => svg("circle", { cx, cy, r: 2.5 })),
      flags(width),
      layers.map(
        (layer, i) =>
          i % every === 0 &&
          svg("text", { class: "middle", x: x(i), y: FLOOR + 18 }, layer.operation),
      ),
      svg("text", { class: "middle", x: (SIDE + right) / 2, y: HEIGHT - 4 }, "operation"),
      layers.map((layer, i) =>
        svg(
          "rect",
          {
            class: "target",
            x: x(i - 0.5),
            y: 0,
            width: pitch,
            height: HEIGHT,
            onclick: () => visit(layer),
          },
          svg("title", {}, hint(layer)),
        ),
      ),
    );
    mark(layers[chosen]);
  }

  function mark(layer) {
    const isDrawn = layers.includes(layer);
    cursor.setAttribute("width", isDrawn ? pitch : 0);
    if (!isDrawn) return;
    chosen = layers.indexOf(layer);
    cursor.setAttribute("x", x(chosen - 0.5));
    frame.setAttribute("aria-valuenow", layer.operation);
    frame.setAttribute(
      "aria-valuetext",
      `operation ${layer.operation}, ${layer.op}: ${layer.verdict}`,
    );
  }

  function onkeydown(event) {
    const steps = {
      ArrowLeft: -1,
      ArrowDown: -1,
      ArrowRight: 1,
      ArrowUp: 1,
      Home: -Infinity,
      End: Infinity,
    };
    if (event.key === "Enter") return visit(layers[chosen]);
    if (!(event.key in steps) || event.altKey) return;
    event.preventDefault();
    choose(layers[Math.min(Math.max(chosen + steps[event.key], 0), layers.length - 1)]);
  }

  const range = { "aria-valuemin": layers[0].operation, "aria-valuemax": layers.at(-1).operation };
  const frame = html(
    "div",
    { class: "chart", role: "slider", tabindex: 0, "aria-label": "Layer", ...range, onkeydown },
    drawing,
  );
  new ResizeObserver(draw).observe(frame);
  return { element: [frame, key(reference)], mark };
}
