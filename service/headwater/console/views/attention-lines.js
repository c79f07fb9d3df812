// One head: each token on the left is joined to those it attends to on the right.

import { field, select } from "../parts/controls.js";
import { html, replace, svg } from "../parts/dom.js";
import { percent } from "../parts/numbers.js";

const MIN_WEIGHT = 0.01; // smaller weights get no line, so a token has at most 100 lines
// Which of a pair's texts the queries and the keys come from.
const DIRECTIONS = [
  ["", "Both texts"],
  ["01", "First to second"],
  ["10", "Second to first"],
  ["00", "Within the first"],
  ["11", "Within the second"],
];

// `chosen.token` is the pinned query, if any. Pointing at another, or focusing it, shows that one.
export function attentionLines({ tokens, pair_start: pairStart }, chosen) {
  const size = tokens.length;
  const all = tokens.map((_, at) => at);
  const direction = select(DIRECTIONS, layOut);
  const board = html("div.lines");
  const caption = html("small.caption", { "aria-live": "polite" });
  let weights, queries, keys, left, right, drawing, lineGroups;

  const textOf = (at) => tokens[at].token.trim() || JSON.stringify(tokens[at].token).slice(1, -1);
  const css = (at) => (tokens[at].special ? ".special" : "") + (at === pairStart ? ".second" : "");

  function layOut() {
    const part = (side) => all.filter((at) => !side || at >= pairStart === (side === "1"));
    [queries, keys] = [part(direction.value[0]), part(direction.value[1])];
    if (!queries.includes(chosen.token)) chosen.token = undefined;
    left = queries.map(queryButton);
    right = keys.map((at) => html(`div.token${css(at)}`, html("span", textOf(at)), html("small")));
    const rows = Math.max(queries.length, keys.length);
    drawing = svg("svg", { viewBox: `0 0 100 ${rows}`, preserveAspectRatio: "none" });
    replace(
      board,
      html(
        "div.queries",
        { role: "toolbar", "aria-label": "Tokens", "aria-orientation": "vertical" },
        left,
      ),
      html("div.strands", { "aria-hidden": "true" }, drawing),
      html("div.keys", { "aria-hidden": "true" }, right),
    );
    if (weights) draw(weights);
  }

  function queryButton(at, row) {
    const step = (event) => {
      const to = { ArrowUp: row - 1, ArrowDown: row + 1, Home: 0, End: left.length - 1 }[event.key];
      if (to === undefined) return;
      event.preventDefault();
      left[to]?.focus();
    };
    const attributes = {
      type: "button",
      tabindex: at === (chosen.token ?? queries[0]) ? 0 : -1,
      onclick: () => {
        chosen.token = chosen.token === at ? undefined : at;
        highlight(chosen.token);
      },
      onfocus: () => {
        left.forEach((one, index) => (one.tabIndex = index === row ? 0 : -1));
        highlight(at);
      },
      onpointerenter: () => highlight(at),
      onpointerleave: () => highlight(chosen.token),
      onblur: () => highlight(chosen.token),
      onkeydown: step,
    };
    return html(`button.token${css(at)}`, attributes, html("span", textOf(at)));
  }

  function draw(map) {
    weights = map;
    const line = (weight, from, to) =>
      weight >= MIN_WEIGHT &&
      svg("path", {
        d: `M0 ${from + 0.5}C40 ${from + 0.5} 60 ${to + 0.5} 100 ${to + 0.5}`,
        "stroke-opacity": Math.sqrt(weight),
        "stroke-width": 0.75 + 5 * weight,
      });
    lineGroups = queries.map((query, from) =>
      svg(
        "g",
        keys.map((key, to) => line(weights[query * size + key], from, to)),
      ),
    );
    replace(drawing, lineGroups);
    highlight(chosen.token);
  }

  function highlight(query) {
    const single = query !== undefined;
    const weightOf = (key) => (single ? weights[query * size + key] : 0);
    board.classList.toggle("single", single);
    queries.forEach((at, row) => {
      lineGroups[row].classList.toggle("lit", at === query);
      left[row].classList.toggle("lit", at === query);
      left[row].ariaPressed = at === chosen.token;
    });
    keys.forEach((key, row) => {
      const weight = weightOf(key);
      right[row].style.setProperty("--strength", weight);
      right[row].lastChild.textContent = weight >= MIN_WEIGHT ? percent(weight, 0) : "";
    });
    const most = keys.toSorted((a, b) => weightOf(b) - weightOf(a)).slice(0, 3);
    const shares = most.map((key) => `“${textOf(key)}” ${percent(weightOf(key), 0)}`);
    caption.textContent = single
      ? `“${textOf(query)}” attends to ${shares.join(", ")}.`
      : "Point at a token on the left to see only its lines. Click to keep it.";
  }

  layOut();
  return { element: [pairStart != null && field("Show", direction), board, caption], draw };
}
