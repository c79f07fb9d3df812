// A text with its labelled spans highlighted.

import { shaded } from "./display.js";

const TONES = 6; // in styles/charts.css
const labels = []; // in the order in which they were first shown, so that each keeps its colour

function toneOf(label) {
  if (!labels.includes(label)) labels.push(label);
  return `span tone-${labels.indexOf(label) % TONES}`;
}

// `spans` are {label, start, end}, in order and without overlaps.
export const highlighted = (text, spans) =>
  shaded(
    text,
    spans.map(({ label, start, end }) => ({
      start,
      end,
      strength: 0.6,
      tone: toneOf(label),
      title: label,
    })),
  );
