// Attention: lines between tokens for one head, and the grid of all heads to choose from.
// Besides the request's fields, the choices are `layer`, `head`, the pinned `token` and `direction`.

import { go } from "../parts/address.js";
import { arrays } from "../parts/api.js";
import { Chips, Menu, Text } from "../parts/controls.js";
import { Card, answeredBy, empty } from "../parts/display.js";
import { MoreOptions, Options, makeForm } from "../parts/forms.js";
import { Frame } from "../parts/frame.js";
import { Notices } from "../parts/messages.js";
import { ModelMenu } from "../parts/models.js";
import { SavePicture } from "../parts/picture.js";
import { Result } from "../parts/result.js";
import { TYPING, useTask } from "../parts/tasks.js";
import { html } from "../parts/ui.js";
import { FindHead, HeadGrid, mapOf } from "./attention-grid.js";
import { Lines } from "./attention-lines.js";

const EXAMPLES = {
  Pronoun: {
    model: "bert",
    text: "The river left its banks because it was too full.",
    layer: 8,
    head: 10,
    token: 7,
  },
  Pair: {
    model: "bert",
    text: "The cat sat on the mat.",
    text_pair: "A kitten lay on the rug.",
    layer: 10,
    head: 10,
  },
  Repeats: {
    model: "gpt2",
    text: "red fox blue owl green elk red fox blue owl",
    layer: 5,
    head: 5,
  },
};

export const view = {
  title: "Attention",
  component: Attention,
  start: EXAMPLES.Pronoun,
  role: "inference",
};

const attends = ({ kind, method }) =>
  kind !== "regression" && !["ngram", "lstm", "mlp", "cnn"].includes(method);

function Attention({ choices, set }) {
  // Any change to the request may change the tokens, so it lets go of the pinned one.
  const change = (changes, typing) => set({ ...changes, token: undefined }, typing);
  const textBox =
    (label, rows, hint) =>
    ({ value, onValue }) =>
      html`<${Text} live label=${label} rows=${rows} hint=${hint} value=${value} onValue=${(text) => onValue(text, true)} />`;
  const form = makeForm(
    "POST /v1/attention",
    { choices, set: change },
    {
      omit: ["include"],
      main: {
        model: (props) => html`<${ModelMenu} suits=${attends} ...${props} />`,
        text: textBox("Text", 3),
        text_pair: textBox("Second text", 2, "Optional: the two are read as a pair."),
        level: { label: "Units", hint: "", names: { token: "Tokens", word: "Whole words" } },
      },
    },
  );
  const { model, text = "", text_pair: pair } = form.values;
  const call = text.trim() !== "" && {
    path: "v1/attention",
    body: {
      ...form.values,
      text_pair: pair?.trim() ? pair : undefined,
      include: ["attention", "summary"],
    },
    accept: "application/octet-stream",
    output: "attention.safetensors",
    python: ["reply = client.attention"],
  };
  const task = useTask(call && ((signal) => arrays(call, signal)), call, { delay: TYPING });
  const [layer, head] = task.data ? positionIn(task.data, choices) : [0, 0];

  const controls = html`
    <${Options} form=${form} names=${["model", "text", "text_pair", "level"]} />
    <${Chips} label="Examples" title="Try" items=${EXAMPLES} use=${(one) => go("attention", one)} />
    <${MoreOptions} form=${form} />
  `;
  const show = (reply, sent) => html`
    <${Notices} list=${reply.notices} form=${form} />
    <${Explorer} reply=${reply} sent=${sent} choices=${choices} set=${set} />
  `;
  return html`<${Frame} title="Attention" lede="See where each token looks, in any layer and head."
    controls=${controls} calls=${[call && { ...call, then: [`print(reply.attention[${layer}][${head}])`] }]}>
    <${Result} task=${task} doing="Tracing" form=${form} model=${model}>${show}<//>
    ${!call && empty("Type a sentence to see where each of its tokens looks.")}
  <//>`;
}

// The chosen head's place among the reply's layers and heads, or else the first.
const positionIn = ({ layers, heads }, { layer, head }) =>
  [layers.indexOf(layer), heads.indexOf(head)].map((at) => Math.max(at, 0));

function Explorer({ reply, sent, choices, set }) {
  const [row, column] = positionIn(reply, choices);
  const [layer, head] = [reply.layers[row], reply.heads[column]];
  const choose = (changes) => set({ layer, head, ...changes }, true);
  const picture = { ...sent, body: { ...sent.body, layers: [layer], heads: [head] } };
  const title = html`<span aria-live="polite">Layer ${layer}, head ${head}</span>`;
  return html`<div class="explorer">
    <${Card} title=${title}>
      <div class="row inline">
        <${Menu} label="Layer" choices=${reply.layers} value=${layer} onValue=${(one) => choose({ layer: one })} />
        <${Menu} label="Head" choices=${reply.heads} value=${head} onValue=${(one) => choose({ head: one })} />
      </div>
      <${Lines} reply=${reply} weights=${mapOf(reply, row, column)} choices=${choices} choose=${choose} />
      <${FindHead} reply=${reply} query=${choices.token} choose=${choose} />
      <${SavePicture} call=${picture} name="attention" />
    <//>
    <${Card} title="All heads" aside=${answeredBy(reply)}>
      <${HeadGrid} reply=${reply} layer=${layer} head=${head} choose=${choose} />
      <${SavePicture} call=${sent} name="heads" />
    <//>
  </div>`;
}
