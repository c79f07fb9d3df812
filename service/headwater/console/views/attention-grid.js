// Every head as a small heat map: a row for each layer. They are radio buttons, with 2-D arrows.

import { html } from "../parts/dom.js";

const BLUE = [0, 114, 178];
const ARROWS = { ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1] };

export function headGrid({ tokens, layers, heads }, mapOf, choose) {
  const radio = (layer, head) =>
    html("input.unseen", {
      type: "radio",
      name: "head",
      "aria-label": `Layer ${layer}, head ${head}`,
      onchange: () => choose(layer, head),
      onkeydown: (event) => {
        if (!Object.hasOwn(ARROWS, event.key)) return;
        event.preventDefault();
        const [down, across] = ARROWS[event.key];
        const neighbour = radios[layer + down]?.[head + across];
        neighbour?.focus();
        neighbour?.click();
      },
    });
  const radios = layers.map((layer) => heads.map((head) => radio(layer, head)));
  const axis = (text) => html("span", { "aria-hidden": "true" }, text);
  const cell = (layer, head) =>
    html(
      "label",
      { title: `Layer ${layer}, head ${head}` },
      radios[layer][head],
      heatMap(mapOf(layer, head), tokens.length),
    );
  const grid = html(
    "div.heads",
    { role: "radiogroup", "aria-label": "Layer and head", style: { "--heads": heads.length } },
    axis(""),
    heads.map(axis),
    layers.map((layer) => [axis(layer), heads.map((head) => cell(layer, head))]),
  );
  const element = [grid, html("small", "Layers run down, and heads across.")];
  return { element, mark: (layer, head) => (radios[layer][head].checked = true) };
}

// A pixel for each query (row) and key (column). The square root lets small weights show.
function heatMap(weights, size) {
  const image = new ImageData(size, size);
  weights.forEach((weight, at) => {
    image.data.set(BLUE, 4 * at);
    image.data[4 * at + 3] = 255 * Math.sqrt(weight);
  });
  const canvas = html("canvas", { width: size, height: size });
  canvas.getContext("2d").putImageData(image, 0, 0);
  return canvas;
}
