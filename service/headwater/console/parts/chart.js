// The frame of a small chart. Its shapes are drawn in a box of 100 by 100, with 0 at the top.

import { html, svg } from "./dom.js";

// `up` names the vertical axis from top to bottom, and `across` the other from left to right.
export function chart({ label, up, across }, ...shapes) {
  const box = {
    viewBox: "0 0 100 100",
    preserveAspectRatio: "none",
    role: "img",
    "aria-label": label,
  };
  const ticks = (texts) => texts.map((text) => html("small", text));
  return html(
    "div.chart",
    html("div.up", ticks(up)),
    svg("svg", box, shapes),
    html("div.across", ticks(across)),
  );
}

// `points` are [x, y]. The first is given twice, so that a single point shows as a dot.
export const line = (points, kind = "line", title) =>
  svg(
    `polyline.${kind}`,
    { points: [points[0], ...points].join(" ") },
    title && svg("title", title),
  );

// Each entry is [the class of the shapes, what they mean].
export const legend = (entries) =>
  html(
    "ul.legend",
    entries.map(([kind, meaning]) => html(`li.${kind}`, meaning)),
  );
