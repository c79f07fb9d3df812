// Looking inside a language model: the logit lens, and what switching heads off changes.

import { decode } from "../parts/address.js";
import { Fold, Text } from "../parts/controls.js";
import { Card, table, visible } from "../parts/display.js";
import { fixed, percent } from "../parts/numbers.js";
import { Picture } from "../parts/picture.js";
import { html } from "../parts/ui.js";

const LENS_TOKENS = 3; // of each layer, in the table

const headsOf = (heads) =>
  heads.map(({ layer, head }) => (head === undefined ? layer : `${layer}.${head}`)).join(", ");
export const tokenColumn = ["Token", ({ token }) => html`<code>${visible(token)}</code>`, "words"];

// The control for `ablate`. What is not a pair of numbers is sent too, for the server to refuse.
export function headList({ value = [], onValue }) {
  function change(text) {
    const heads = text
      .split(/[\s,;]+/)
      .filter(Boolean)
      .map((one) => {
        const [layer, head] = one.split(/\.(.*)/, 2).map(decode);
        return { layer, head };
      });
    onValue(heads.length ? heads : undefined);
  }
  return html`<${Text} label="Heads to switch off" placeholder="9.6, 9.9" value=${headsOf(value)} onValue=${change}
    hint="Each as layer.head, counted from 0. Surprisal is still the whole model's." />`;
}

export function lens({ layers }, sent, form) {
  const likeliest = ({ top }) =>
    top
      .slice(0, LENS_TOKENS)
      .map(({ token, prob }) => `${visible(token)} ${percent(prob)}`)
      .join(", ");
  const columns = [
    ["Layer", ({ layer }) => layer],
    ["Likeliest tokens", likeliest, "words"],
    ["Entropy (bits)", (one) => fixed(one.entropy_bits)],
  ];
  return html`<${Card} title="Logit lens" aside="What each layer would predict if it were the last">
    <${Picture} call=${sent} form=${form} description="The likeliest tokens after each layer" />
    <${Fold} title="Each layer's tokens">${table("Layers", columns, layers)}<//>
  <//>`;
}

// `whole` and `reply` are the distributions with all heads, and with some switched off.
export function ablation(whole, reply) {
  const ids = new Set(whole.top.map(({ id }) => id));
  const tokens = [...whole.top, ...reply.top.filter(({ id }) => !ids.has(id))];
  const cell =
    ({ top }, write) =>
    (token) => {
      const found = top.find(({ id }) => id === token.id);
      return found ? write(found) : "–";
    };
  const [prob, logit] = [(one) => percent(one.prob), (one) => fixed(one.logit)];
  const columns = [
    tokenColumn,
    ["All heads", cell(whole, prob)],
    ["Switched off", cell(reply, prob)],
    ["Logit, all heads", cell(whole, logit)],
    ["Logit, switched off", cell(reply, logit)],
  ];
  return html`<${Card} title="Without ${headsOf(reply.ablated)}">
    ${table("With and without the heads", columns, tokens)}
    <small>A dash means that the token is not among the likeliest ${reply.top.length}.</small>
  <//>`;
}
