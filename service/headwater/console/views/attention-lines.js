// One head: each token on the left is joined to those it attends to on the right.

import { Menu } from "../parts/controls.js";
import { percent } from "../parts/numbers.js";
import { html, useMemo, useState } from "../parts/ui.js";

const MIN_WEIGHT = 0.01; // smaller weights get no line, so a token has at most 100 lines
// Which of a pair's texts the queries and the keys come from.
const DIRECTIONS = [
  [undefined, "Both texts"],
  [[0, 1], "First to second"],
  [[1, 0], "Second to first"],
  [[0, 0], "Within the first"],
  [[1, 1], "Within the second"],
];

export const textOf = ({ token }) => token.trim() || JSON.stringify(token).slice(1, -1);

// `choices.token` is the pinned query, if any. Pointing at another, or focusing it, shows that one.
export function Lines({ reply, weights, choices, choose }) {
  const { tokens, pair_start: pairStart } = reply;
  const { token: pinned } = choices;
  const direction = pairStart == null ? undefined : choices.direction;
  const [pointed, point] = useState();
  const all = tokens.map((_, at) => at);
  const side = (which) =>
    all.filter((at) => !direction || Number(at >= pairStart) === direction[which]);
  const [queries, keys] = [side(0), side(1)];
  const lit = [pointed, pinned].find((at) => queries.includes(at));
  const weightOf = (key, query = lit) =>
    query === undefined ? 0 : weights[query * tokens.length + key];
  const classOf = (at) =>
    `token ${tokens[at].special ? "special" : ""} ${at === pairStart ? "second" : ""}`;

  const strands = useMemo(
    () =>
      queries.map((query, from) => keys.map((key, to) => strand(weightOf(key, query), from, to))),
    [reply, weights.byteOffset, String(direction)],
  );

  const query = (at) =>
    html`<button type="button" class="${classOf(at)} ${at === lit ? "lit" : ""}"
      tabindex=${at === (lit ?? queries[0]) ? 0 : -1} aria-pressed=${at === pinned}
      onClick=${() => choose({ token: at === pinned ? undefined : at })} onKeyDown=${step}
      onFocus=${() => point(at)} onPointerEnter=${() => point(at)}
      onBlur=${() => point(undefined)} onPointerLeave=${() => point(undefined)}>
      <span>${textOf(tokens[at])}</span>
    </button>`;
  const key = (at) =>
    html`<div class=${classOf(at)} style=${{ "--strength": weightOf(at) }}>
      <span>${textOf(tokens[at])}</span>
      <small>${weightOf(at) >= MIN_WEIGHT && percent(weightOf(at), 0)}</small>
    </div>`;
  const most = keys.toSorted((a, b) => weightOf(b) - weightOf(a)).slice(0, 3);
  const shares = most.map((at) => `“${textOf(tokens[at])}” ${percent(weightOf(at), 0)}`);

  return html`
    ${
      pairStart != null &&
      html`<div class="inline">
      <${Menu} label="Show" choices=${DIRECTIONS} value=${direction} onValue=${(one) => choose({ direction: one })} />
    </div>`
    }
    <div class="lines ${lit === undefined ? "" : "single"}">
      <div class="queries" role="toolbar" aria-label="Tokens" aria-orientation="vertical">${queries.map(query)}</div>
      <div class="strands" aria-hidden="true">
        <svg viewBox="0 0 100 ${Math.max(queries.length, keys.length)}" preserveAspectRatio="none">
          ${queries.map((at, row) => html`<g class=${at === lit ? "lit" : ""}>${strands[row]}</g>`)}
        </svg>
      </div>
      <div class="keys" aria-hidden="true">${keys.map(key)}</div>
    </div>
    <small class="caption" aria-live="polite">
      ${
        lit === undefined
          ? "Point at a token on the left to see only its lines. Click to keep it, and to find its heads."
          : `“${textOf(tokens[lit])}” attends to ${shares.join(", ")}.`
      }
    </small>
  `;
}

const strand = (weight, from, to) =>
  weight >= MIN_WEIGHT &&
  html`<path d="M0 ${from + 0.5}C40 ${from + 0.5} 60 ${to + 0.5} 100 ${to + 0.5}"
    stroke-opacity=${Math.sqrt(weight)} stroke-width=${0.75 + 5 * weight} />`;

function step(event) {
  const { previousSibling, nextSibling, parentNode } = event.currentTarget;
  const { firstChild, lastChild } = parentNode;
  const to = { ArrowUp: previousSibling, ArrowDown: nextSibling, Home: firstChild, End: lastChild }[
    event.key
  ];
  if (to === undefined) return;
  event.preventDefault();
  to?.focus();
}
