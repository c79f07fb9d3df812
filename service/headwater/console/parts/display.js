// Components for showing results.

import { html } from "./dom.js";
import { percent } from "./numbers.js";
import { withCode } from "./stage.js";

export const card = (title, aside, ...children) =>
  html("section.card", html("div.titled", html("h2", title), html("small", aside)), children);

export const answeredBy = ({ model, version, precision }) => `${model}@${version} · ${precision}`;

export const notices = (list) =>
  list.length > 0 &&
  html(
    "ul.notices",
    { "aria-label": "Notices" },
    list.map(({ message }) => html("li", withCode(message))),
  );

// Each entry is [name, value, note?], or false to leave it out.
export const figures = (entries) =>
  html(
    "dl.figures",
    entries
      .filter(Boolean)
      .map(([name, value, note]) =>
        html("div", html("dt", name), html("dd", value, note && html("small", note))),
      ),
  );

// A column is [heading, cell(row), class?]; the class is "number" unless given.
export function table(label, columns, rows) {
  const shown = columns.filter(Boolean);
  const line = (row) =>
    html(
      "tr",
      shown.map(([, cell, kind = "number"]) => html(`td.${kind}`, cell(row))),
    );
  const heading = ([name, , kind = "number"]) => html(`th.${kind}`, { scope: "col" }, name);
  return html(
    "div.scroll",
    { tabindex: 0, role: "group", "aria-label": label },
    html("table", html("thead", html("tr", shown.map(heading))), html("tbody", rows.map(line))),
  );
}

// The three cells of a row of `.bars`. `full` is the probability that fills the track.
export const bar = (name, prob, full = 1) => [
  html("span.name", name),
  html("span.track", html("span", { style: { width: `${(100 * prob) / full}%` } })),
  html("span.value", percent(prob)),
];

// A token with its spaces and line breaks made visible.
export const visible = (token) =>
  token.replaceAll(" ", "␣").replaceAll("\n", "↵").replaceAll("\t", "⇥");

// The text with each span {start, end, strength from 0 to 1, tone, title} shaded. Offsets count
// code points, which JavaScript's string indices do not.
export function shaded(text, spans) {
  const points = Array.from(text);
  const between = (start, end) => points.slice(start, end).join("");
  let at = 0;
  const parts = spans.map(({ start, end, strength, tone, title }) => {
    const gap = between(at, start);
    at = end;
    const style = { "--strength": strength };
    return [gap, html(`mark.${tone}`, { title, style }, between(start, end))];
  });
  return html("p.shaded", { dir: "auto" }, parts, between(at));
}

export const scale = (tone, low, high) =>
  html("p.scale", low, html(`span.ramp.${tone}`, { "aria-hidden": "true" }), high);
