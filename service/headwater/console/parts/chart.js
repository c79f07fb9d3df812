// The frame of a small chart. Its shapes are drawn in a box of 100 by 100, with 0 at the top.

import { html } from "./ui.js";

// `up` names the vertical axis from top to bottom, and `across` the other from left to right.
export function chart({ label, up, across }, ...shapes) {
  const ticks = (texts) => texts.map((text) => html`<small>${text}</small>`);
  return html`<div class="chart">
    <div class="up">${ticks(up)}</div>
    <svg viewBox="0 0 100 100" preserveAspectRatio="none" role="img" aria-label=${label}>
      ${shapes}
    </svg>
    <div class="across">${ticks(across)}</div>
  </div>`;
}

// `points` are [x, y]. The first is given twice, so that a single point shows as a dot.
export const line = (points, kind = "line", title) =>
  html`<polyline class=${kind} points=${[points[0], ...points].join(" ")}>
    ${title && html`<title>${title}</title>`}
  </polyline>`;

// Each entry is [the class of the shapes, what they mean].
export const legend = (entries) =>
  html`<ul class="legend">
    ${entries.map(([kind, meaning]) => html`<li class=${kind}>${meaning}</li>`)}
  </ul>`;
