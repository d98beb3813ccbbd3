// ROI_POOLING's boxes and bins, drawn on its feature map.

import { fill, html, labelled, select, svg } from "./dom.js";
import { elementsOf, extent, roundToHalf, toReal } from "./elements.js";
import { inkOn, paint, shading } from "./heatmap.js";
import { number } from "./text.js";

const CELL = 48;
const MARGIN = 22;
const MOST_CELLS = 4096;
const MOST_BINS = 1024;
const COLOURS = ["#d9480f", "#c2255c", "#237032", "#5f3dc4"];
const PALE = [
  [250, 252, 255],
  [160, 197, 238],
]; // so that the frames stand out

/** The [start, end) of each bin along one axis, rounded at each step as the operation rounds. */
function binEdges(near, far, stride, bins, size, round) {
  const scale = round(1 / round(stride));
  const [first, last] = [near, far].map((corner) => Math.round(round(round(corner) * scale)));
  const step = round(round(last - first + 1) / round(bins));
  const edge = (j) => Math.min(round(round(step * round(j)) + round(first)), size);
  return Array.from({ length: bins }, (_, j) => [Math.floor(edge(j)), Math.ceil(edge(j + 1))]);
}

/** `inputs` are those of a call that the server has accepted. */
export function roiView(inputs) {
  const scalar = (name) => Number(inputs[name].value);
  const [, ...sizes] = inputs.input.shape;
  const [height, width, depth] = scalar("nchw") ? [sizes[1], sizes[2], sizes[0]] : sizes;
  const [binRows, binColumns] = [scalar("output_height"), scalar("output_width")];
  if (height * width > MOST_CELLS || binRows * binColumns > MOST_BINS) {
    return html("p", { class: "hint" }, "The map or the bins are too many to draw.");
  }
  const map = elementsOf(inputs.input);
  const corners = elementsOf(inputs.boxes).map((corner) => toReal(corner, inputs.boxes));
  const boxes = elementsOf(inputs.batch_index).map((image, i) => ({
    image,
    corners: corners.slice(4 * i, 4 * i + 4),
  }));
  const round =
    inputs.input.type === "TENSOR_FLOAT16" ? (x) => roundToHalf(Math.fround(x)) : Math.fround;
  const [strideX, strideY] = [scalar("width_stride"), scalar("height_stride")];
  const shade = shading(extent(map), PALE);
  const middle = (index) => (index + 0.5) * CELL;
  const upTo = (length) => [...Array(length).keys()];

  function draw(box, index, channel) {
    const at = (y, x) =>
      map[
        box.image * height * width * depth +
          (scalar("nchw") ? (channel * height + y) * width + x : (y * width + x) * depth + channel)
      ];
    const [x1, y1, x2, y2] = box.corners;
    const rows = binEdges(y1, y2, strideY, binRows, height, round);
    const columns = binEdges(x1, x2, strideX, binColumns, width, round);
    const isInside = (y, x) =>
      y >= rows[0][0] && y < rows.at(-1)[1] && x >= columns[0][0] && x < columns.at(-1)[1];

    const cell = (y, x) =>
      svg(
        "g",
        { opacity: isInside(y, x) ? 1 : 0.4 },
        svg("rect", {
          x: x * CELL,
          y: y * CELL,
          width: CELL,
          height: CELL,
          fill: paint(shade(at(y, x))),
        }),
        svg(
          "text",
          { x: middle(x), y: middle(y), fill: inkOn(shade(at(y, x))) },
          number(at(y, x), 3),
        ),
      );

    function bin([top, bottom], i, [left, right], j) {
      if (top >= bottom || left >= right) return null;
      const places = upTo(bottom - top).flatMap((y) =>
        upTo(right - left).map((x) => [top + y, left + x]),
      );
      const [y, x] = places.reduce((best, place) => (at(...place) > at(...best) ? place : best));
      // Neighbours may share cells, so each has a colour and an inset that the others lack.
      const kind = 2 * (i % 2) + (j % 2);
      const inset = 2 + 1.5 * kind;
      const [across, down] = [right - left, bottom - top].map((cells) => cells * CELL - 2 * inset);
      return svg(
        "g",
        { class: "bin", stroke: COLOURS[kind] },
        svg(
          "title",
          {},
          `bin ${i}, ${j}: rows ${top} to ${bottom - 1}, columns ${left} to ${right - 1}; largest ${number(at(y, x), 7)}`,
        ),
        svg("rect", {
          x: left * CELL + inset,
          y: top * CELL + inset,
          width: across,
          height: down,
          rx: 5,
        }),
        svg("circle", { cx: middle(x), cy: middle(y), r: 13 + kind }),
      );
    }

    const outline = {
      x: middle(x1 / strideX),
      y: middle(y1 / strideY),
      width: ((x2 - x1) / strideX) * CELL,
      height: ((y2 - y1) / strideY) * CELL,
    };
    const viewBox = [
      -MARGIN,
      -MARGIN,
      (width + 0.6) * CELL + MARGIN,
      (height + 0.6) * CELL + MARGIN,
    ].join(" ");
    const drawing = svg(
      "svg",
      {
        class: "roi",
        viewBox,
        role: "img",
        "aria-label": `Box ${index} and its bins on the feature map`,
      },
      upTo(width).map((x) => svg("text", { class: "tick", x: middle(x), y: -MARGIN / 2 }, x)),
      upTo(height).map((y) => svg("text", { class: "tick", x: -MARGIN / 2, y: middle(y) }, y)),
      upTo(height).map((y) => upTo(width).map((x) => cell(y, x))),
      svg("rect", { class: "box", ...outline }),
      rows.map((row, i) => columns.map((column, j) => bin(row, i, column, j))),
    );
    return html(
      "figure",
      {},
      drawing,
      html(
        "figcaption",
        {},
        `box ${index}: (${number(x1)}, ${number(y1)}) to (${number(x2)}, ${number(y2)}) in image ${box.image}`,
      ),
    );
  }

  const figures = html("div", { class: "boxes" });
  const onchange = () =>
    fill(
      figures,
      boxes.slice(0, 16).map((box, i) => draw(box, i, Number(channel.value))),
    );
  const channel = select(upTo(depth), 0, { onchange });
  onchange();
  return html(
    "div",
    { class: "tensor" },
    html("h3", {}, boxes.length > 16 ? "The first 16 boxes and their bins" : "Boxes and bins"),
    html(
      "p",
      { class: "hint" },
      "The dashed line is the box, divided by the stride. Each frame is a bin, and its ring marks the largest element.",
    ),
    depth > 1 && html("div", { class: "row" }, labelled("Channel", channel)),
    figures,
  );
}
