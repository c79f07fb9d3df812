// Components for showing results.

import { address } from "./address.js";
import { percent } from "./numbers.js";
import { html } from "./ui.js";

export const Card = ({ title, aside, children }) =>
  html`<section class="card">
    <div class="titled"><h2>${title}</h2><small>${aside}</small></div>
    ${children}
  </section>`;

export const empty = (...text) => html`<p class="empty">${text}</p>`;

export const link = (text, view, choices, name) =>
  html`<a href=${address(view, choices)} aria-label=${name}>${text}</a>`;

export const links = (...all) => html`<p class="links">${all}</p>`;

export const answeredBy = ({ model, version, precision }) => `${model}@${version} · ${precision}`;

// Each entry is [name, value, note?], or false to leave it out.
export const figures = (entries) =>
  html`<dl class="figures">
    ${entries
      .filter(Boolean)
      .map(
        ([name, value, note]) =>
          html`<div><dt>${name}</dt><dd>${value}${note && html`<small>${note}</small>`}</dd></div>`,
      )}
  </dl>`;

// A column is [heading, cell(row), class?]; the class is "number" unless given. On a phone, a table
// that `stacks` puts each row's cells under one another, so that none is off screen.
export function table(label, columns, rows, { stacks } = {}) {
  const shown = columns.filter(Boolean);
  const heading = ([name, , kind = "number"]) => html`<th class=${kind} scope="col">${name}</th>`;
  const line = (row) =>
    shown.map(
      ([name, cell, kind = "number"]) =>
        html`<td class=${kind} data-name=${name}>${cell(row)}</td>`,
    );
  return html`<div class="scroll ${stacks ? "stacks" : ""}" tabindex="0" role="group" aria-label=${label}>
    <table>
      <thead><tr>${shown.map(heading)}</tr></thead>
      <tbody>${rows.map((row) => html`<tr>${line(row)}</tr>`)}</tbody>
    </table>
  </div>`;
}

export const clipped = (text) => html`<span class="clipped">${String(text ?? "–")}</span>`;

// The options of a request, one a row.
export function optionTable(label, options) {
  const write = (value) => (typeof value === "string" ? value : JSON.stringify(value));
  const columns = [
    ["Option", ([name]) => html`<code>${name}</code>`, "words"],
    ["Value", ([, value]) => write(value), "words"],
  ];
  const given = Object.entries(options).filter(([, value]) => value != null);
  return table(label, columns, given);
}

// The three cells of a row of `.bars`. `full` is the probability that fills the track.
export const bar = (name, prob, full = 1) => html`
  <span class="name">${name}</span>
  <span class="track"><span style=${{ width: `${(100 * prob) / full}%` }} /></span>
  <span class="value">${percent(prob)}</span>
`;

// Each entry is [name, probability].
export const bars = (label, entries) =>
  html`<ol class="bars" aria-label=${label}>
    ${entries.map((entry) => html`<li><div class="bar">${bar(...entry)}</div></li>`)}
  </ol>`;

export const ranked = (numbers) => Object.entries(numbers).sort(([, a], [, b]) => b - a);

// A token with its spaces and line breaks made visible.
export const visible = (token) =>
  token.replaceAll(" ", "␣").replaceAll("\n", "↵").replaceAll("\t", "⇥");

// A text or a pair, in its own direction of writing.
export const passage = ({ text, text_pair: pair }) =>
  text == null
    ? html`<small>Not kept</small>`
    : [text, pair].map((one) => one != null && html`<p class="passage" dir="auto">${one}</p>`);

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
    return [
      gap,
      html`<mark class=${tone} title=${title} style=${style}>${between(start, end)}</mark>`,
    ];
  });
  return html`<p class="shaded" dir="auto">${parts}${between(at)}</p>`;
}

export const scale = (tone, low, high) =>
  html`<p class="scale">${low}<span class="ramp ${tone}" aria-hidden="true" />${high}</p>`;
