// Language: the next token's distribution, and the text so far shaded by surprisal.
// `choices.followed` are the tokens chosen since the text was typed, each as [id, ...its bytes].

import { Button, Chips, Field, Fold, Text } from "../parts/controls.js";
import { Card, answeredBy, bar, empty, scale, shaded, table, visible } from "../parts/display.js";
import { MoreOptions, Option, Options, makeForm, within } from "../parts/forms.js";
import { Frame } from "../parts/frame.js";
import { Notices } from "../parts/messages.js";
import { ModelMenu, ofKind } from "../parts/models.js";
import { fixed, number, percent } from "../parts/numbers.js";
import { SavePicture } from "../parts/picture.js";
import { Result } from "../parts/result.js";
import { TYPING, useCall } from "../parts/tasks.js";
import { html } from "../parts/ui.js";
import { ablation, headList, lens, tokenColumn } from "./language-inside.js";

const EXAMPLES = {
  Story: "She opened the old wooden door and found a giraffe drinking a cup of",
  Pattern: "Monday, Tuesday, Wednesday, Thursday,",
  "Garden path": "The old man the boats",
};
const DARKEST_BITS = 20; // fixed, so that two texts can be compared by eye

export const view = {
  title: "Language",
  component: Language,
  start: { model: "gpt2", prompt: EXAMPLES.Story },
  role: "inference",
};

// Without the bytes of a character that is not complete yet.
const textOf = (tokens) =>
  new TextDecoder("utf-8", { ignoreBOM: true }).decode(
    Uint8Array.from(tokens.flatMap(([, ...bytes]) => bytes)),
    { stream: true },
  );

function Language({ choices, set }) {
  const { model, prompt = "", followed = [] } = choices;
  const text = prompt + textOf(followed);
  const retype = (changes, typing) =>
    set({ prompt: text, followed: undefined, ...changes }, typing);
  const follow = (tokens) => set({ followed: tokens.length ? tokens : undefined });
  const form = makeForm(
    "POST /v1/next-token",
    { choices, set },
    {
      defaults: { overflow: "truncate" }, // which keeps the end of a long text
      omit: ["append_ids", "full"],
      main: {
        model: () =>
          html`<${ModelMenu} suits=${ofKind("causal_lm")} value=${model} onValue=${(one) => retype({ model: one })} />`,
        prompt: () =>
          html`<${Text} live label="Text" rows="6" value=${text} onValue=${(one) => retype({ prompt: one }, true)} />`,
        temperature: temperatureSlider,
        lens: { label: "Logit lens", hint: "Shows what each layer would predict." },
        ablate: headList,
      },
    },
  );
  const scoreForm = makeForm("POST /v1/score", within({ choices, set }, "score"), {
    omit: ["model", "inputs", "detail"],
  });

  const nextCall = {
    path: "v1/next-token",
    body: { ...form.values, append_ids: followed.length ? followed.map(([id]) => id) : undefined },
    python: ["reply = client.next_token"],
    then: ["print(reply.to_polars())"],
  };
  const scoreCall = text.trim() !== "" && {
    path: "v1/score",
    body: { model, inputs: text, ...scoreForm.values },
    python: ["scores = client.score"],
    then: ["print(scores.to_polars())"],
  };
  const wholeCall = form.values.ablate && {
    ...nextCall,
    body: { ...nextCall.body, ablate: undefined, lens: undefined },
    python: ["whole = client.next_token"],
    then: ["print(whole.to_polars())"],
  };
  const delay = followed.length ? 0 : TYPING;
  const [next, scores] = [useCall(nextCall, { delay }), useCall(scoreCall, { delay })];
  const whole = useCall(wholeCall, { delay });
  // While the next reply loads, the tokens on show follow an earlier text.
  const choose = ({ id, bytes }) => next.loading || follow([...followed, [id, ...bytes]]);

  const controls = html`
    <${Option} form=${form} name="model" />
    <${Option} form=${form} name="prompt" />
    <${Chips} label="Examples" title="Try" items=${EXAMPLES} use=${(one) => retype({ prompt: one })} />
    <${Option} form=${form} name="temperature" />
    <${Button} repeats off=${!followed.length} onPress=${() => follow(followed.slice(0, -1))}>
      Take back a token
    <//>
    <${Options} form=${form} names=${["lens", "ablate"]} />
    <${MoreOptions} form=${form} title="More options for the next token" />
    <${MoreOptions} form=${scoreForm} title="More options for surprisal" />
  `;
  return html`<${Frame} title="Language" controls=${controls} calls=${[nextCall, wholeCall, scoreCall]}
    lede="See what a language model expects next, and what surprised it so far.">
    <${Result} task=${next} doing="Predicting" form=${form} model=${model}>
      ${(reply, sent) => distribution(reply, sent, choose, form)}
    <//>
    ${
      !next.error &&
      html`<${Result} task=${whole} doing="Predicting with all heads">
      ${(reply) => whole.data && next.data && ablation(reply, next.data)}
    <//>`
    }
    <${Result} task=${scores} doing="Scoring" form=${scoreForm}>
      ${(reply, sent) => surprisal(reply, sent, scoreForm)}
    <//>
    ${!scoreCall && empty("With no text, those are the likeliest starts of a document. Type, or choose one.")}
  <//>`;
}

const temperatureSlider = ({ value = 1, onValue }) =>
  html`<${Field} label="Temperature ${fixed(value, 1)}" hint="Sharpens or flattens the next token's odds.">
    ${(tie) => html`<input type="range" min="0.1" max="2" step="0.1" ...${tie} value=${value}
      onInput=${({ target }) => onValue(target.valueAsNumber, true)} />`}
  <//>`;

function distribution(reply, sent, choose, form) {
  const { top, candidates, top_words: words } = reply;
  const row = (token) =>
    html`<li>
      <${Button} class="bar" onPress=${() => choose(token)}>
        ${bar(html`<code>${visible(token.token)}</code>`, token.prob, top[0].prob)}
      <//>
    </li>`;
  const rest = Math.max(0, 1 - top.reduce((sum, { prob }) => sum + prob, 0));
  const notes = [
    `Choose one to go on. All other tokens share ${percent(rest)}.`,
    reply.ablated.length > 0 && "These are without the heads that are switched off.",
    `Entropy: ${fixed(reply.entropy_bits)} bits. ␣ is a space.`,
    top.some(({ token }) => token.startsWith("bytes:")) &&
      "A token written as bytes is a part of a character, which appears once its other parts follow.",
  ];
  const continuations = (label, rows) =>
    rows?.length > 0 &&
    table(
      label,
      [
        [label, ({ text }) => visible(text), "words"],
        ["Probability", ({ prob }) => percent(prob)],
      ],
      rows,
    );
  const logits = [
    tokenColumn,
    ["Id", ({ id }) => id],
    ["Logit", ({ logit }) => fixed(logit, 3)],
    ["Log-probability", ({ logprob }) => fixed(logprob, 3)],
  ];
  return html`
    <${Notices} list=${reply.notices} form=${form} />
    <${Card} title="Next token" aside=${answeredBy(reply)}>
      <ol class="bars" aria-label="Next tokens">${top.map(row)}</ol>
      <small>${notes.filter(Boolean).join(" ")}</small>
      ${continuations("Candidate", candidates)}
      ${continuations("Whole word", words)}
      <${Fold} title="Logits">
        ${table("Logits", logits, top)}
        <small>A logit is the model's raw score, before the temperature.</small>
      <//>
      <${SavePicture} call=${{ ...sent, body: { ...sent.body, lens: undefined } }} name="next-token" />
    <//>
    ${reply.layers && lens(reply, sent, form)}
  `;
}

function surprisal(reply, sent, form) {
  const [{ words, perplexity }] = reply.results;
  const span = ({ start, end, surprisal_bits: bits, rank }) => ({
    start,
    end,
    strength: rank == null ? 0 : Math.min((bits ?? Infinity) / DARKEST_BITS, 1),
    tone: "surprise",
    title: rank == null ? "not scored" : bits == null ? "impossible" : `${fixed(bits, 1)} bits`,
  });
  const columns = [
    ["Word", ({ word }) => word, "words"],
    ["Surprisal (bits)", (word) => fixed(word.surprisal_bits)],
    ["Entropy (bits)", (word) => fixed(word.entropy_bits)],
    ["Rank", ({ rank }) => number(rank)],
  ];
  return html`
    <${Notices} list=${reply.notices} form=${form} />
    <${Card} title="Surprisal" aside="Perplexity ${number(perplexity)}">
      ${shaded(sent.body.inputs, words.map(span))}
      ${scale("surprise", "expected (0 bits)", `surprising (${DARKEST_BITS} or more)`)}
      <${Fold} title="The numbers">${table("Surprisal of each word", columns, words)}<//>
      <${SavePicture} call=${sent} name="surprisal" />
    <//>
  `;
}
