// Choosing a head: in a grid of small heat maps, or by what it attends to.

import { Chips, Menu } from "../parts/controls.js";
import { html, useLayoutEffect, useRef, useState } from "../parts/ui.js";
import { textOf } from "./attention-lines.js";

const BLUE = [0, 114, 178];
const ARROWS = { ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1] };
// The score that each Find button maximizes over the reply's `summary`.
const HEAD_SCORES = {
  "Previous token": (head) => head.previous,
  "Next token": (head) => head.next || null, // always 0 in a causal model
  Broadest: (head) => head.entropy_bits,
  Induction: (head) => head.induction,
};

// `attention` is flat: (layer, head, query, key).
export function mapOf({ attention, heads, tokens }, row, column) {
  const area = tokens.length ** 2;
  const start = (row * heads.length + column) * area;
  return attention.subarray(start, start + area);
}

// The heads are radio buttons, with a row for each layer and arrows in both directions.
export function HeadGrid({ reply, layer, head, choose }) {
  const { layers, heads, summary } = reply;
  const grid = useRef();

  function move(event, row, column) {
    if (!Object.hasOwn(ARROWS, event.key)) return;
    event.preventDefault();
    const [down, across] = ARROWS[event.key];
    const neighbour = grid.current.querySelector(`[value="${row + down} ${column + across}"]`);
    neighbour?.focus();
    neighbour?.click();
  }

  function cell(row, column) {
    const own = { layer: layers[row], head: heads[column] };
    const name = `Layer ${own.layer}, head ${own.head}`;
    return html`<label title=${name}>
      <input class="unseen" type="radio" name="head" value="${row} ${column}" aria-label=${name}
        checked=${own.layer === layer && own.head === head} onChange=${() => choose(own)}
        onKeyDown=${(event) => move(event, row, column)} />
      <${HeatMap} reply=${reply} row=${row} column=${column} />
    </label>`;
  }

  const axis = (text) => html`<span aria-hidden="true">${text}</span>`;
  const best = Object.entries(HEAD_SCORES).flatMap(([name, score]) => {
    const [found] = summary.filter((one) => score(one) != null).sort((a, b) => score(b) - score(a));
    return found ? [[name, { layer: found.layer, head: found.head }]] : [];
  });
  return html`
    <div class="heads" ref=${grid} role="radiogroup" aria-label="Layer and head" style=${{ "--heads": heads.length }}>
      ${axis("")}${heads.map(axis)}
      ${layers.map((one, row) => [axis(one), heads.map((_, column) => cell(row, column))])}
    </div>
    <small>Layers run down, and heads across.</small>
    <${Chips} label="Find a head" title="Find" items=${Object.fromEntries(best)} use=${choose} />
  `;
}

// A pixel for each query (row) and key (column). The square root lets small weights show.
function HeatMap({ reply, row, column }) {
  const canvas = useRef();
  const size = reply.tokens.length;
  useLayoutEffect(() => {
    const image = new ImageData(size, size);
    mapOf(reply, row, column).forEach((weight, at) => {
      image.data.set(BLUE, 4 * at);
      image.data[4 * at + 3] = 255 * Math.sqrt(weight);
    });
    Object.assign(canvas.current, { width: size, height: size });
    canvas.current.getContext("2d").putImageData(image, 0, 0);
  }, [reply]);
  return html`<canvas ref=${canvas} />`;
}

// Finds the head in which the pinned token, `query`, attends most to another.
export function FindHead({ reply, query, choose }) {
  const { tokens, layers, heads } = reply;
  const [sought, setSought] = useState({});
  if (!tokens[query]) return null;

  function find(key) {
    const all = layers.flatMap((layer, row) =>
      heads.map((head, column) => {
        const weight = mapOf(reply, row, column)[query * tokens.length + key];
        return { layer, head, weight };
      }),
    );
    const { layer, head } = all.reduce((best, one) => (one.weight > best.weight ? one : best));
    setSought({ reply, query, key });
    choose({ layer, head });
  }

  return html`<${Menu} label="Find the head in which “${textOf(tokens[query])}” attends most to"
    choices=${tokens.map((token, at) => [at, `${textOf(token)} (${at})`])} onValue=${find}
    value=${sought.reply === reply && sought.query === query ? sought.key : undefined} />`;
}
