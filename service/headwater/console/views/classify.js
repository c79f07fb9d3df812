// Classify: type and see probabilities, with words shaded by their contribution.

import { json, modelPath } from "../parts/api.js";
import { ABSTENTIONS } from "../parts/classifiers.js";
import { Check, Chips, Fold, Menu, Text, withCode } from "../parts/controls.js";
import { Card, answeredBy, bars, empty, ranked, scale, shaded, table } from "../parts/display.js";
import { MoreOptions, Option, makeForm } from "../parts/forms.js";
import { Frame } from "../parts/frame.js";
import { Failure, Notices } from "../parts/messages.js";
import { ModelMenu, ofKind } from "../parts/models.js";
import { fixed, number, percent } from "../parts/numbers.js";
import { Result } from "../parts/result.js";
import { TYPING, useCall, useTask } from "../parts/tasks.js";
import { html } from "../parts/ui.js";

const EXAMPLES = {
  Mixed: "The plot is thin, but the acting is wonderful and I left smiling.",
  Negation: "The soup was not bad at all.",
  Sarcasm: "Great, the handle came off on the first day.",
};
const MAX_LABELS = 10;
const USUAL_THRESHOLD = 0.5; // of a multi-label model that was not trained here
const REASONS = {
  off_topic:
    "The text is unlike those that the model was trained on, so its `off_topic_rate` turns it " +
    "away. The model's scores say little about such a text.",
  unsure: "The answer's probability is below the threshold that `abstain_precision` set.",
  target: "The model's `target` gives one label a threshold of its own, which decided this answer.",
};
const STAGES = { fast: "By the fast stage", encoder: "By the encoder" };

export const view = {
  title: "Classify",
  component: Classify,
  start: { model: "sentiment", text: EXAMPLES.Mixed },
  role: "inference",
};

const callFor = (body) => ({
  path: "v1/classify",
  body,
  python: ["reply = client.classify"],
  then: ["print(reply.results[0])"],
});

// A text that is too long to explain still gets its answer.
async function classify(call, signal) {
  try {
    return { call, reply: await json(call, signal) };
  } catch (error) {
    if (!call.body.explain || !["too_many_words", "max_inputs"].includes(error.code)) throw error;
    const plain = callFor({ ...call.body, explain: false, explain_label: undefined });
    return { call: plain, reply: await json(plain, signal), unexplained: error };
  }
}

function Classify({ choices, set }) {
  const { text = "", text_pair: pair = "" } = choices;
  const form = makeForm(
    "POST /v1/classify",
    { choices, set },
    {
      defaults: { explain: true },
      omit: ["inputs"],
      main: {
        model: ({ value }) =>
          html`<${ModelMenu} suits=${ofKind("classifier")} value=${value}
          onValue=${(model) => set({ model, explain_label: undefined })} />`,
        explain: { label: "Shade the words", hint: "" },
        explain_label: (props) => {
          const labels = ranked(task.last.data?.reply.results[0].probs ?? {}).map(
            ([label]) => label,
          );
          return html`<${Menu} label="Shade for" ...${props} choices=${[[undefined, "The answer"], ...labels]} />`;
        },
      },
    },
  );
  const texts = { text, text_pair: pair.trim() ? pair : undefined };
  const { model, explain, explain_label } = form.values;
  const inputs = texts.text_pair ? [texts] : text;
  const body = {
    model,
    inputs,
    ...form.values,
    explain_label: explain ? explain_label : undefined,
  };
  const call = text.trim() !== "" && callFor(body);
  const task = useTask(
    call && ((signal) => classify(call, signal)),
    { call, texts },
    { delay: TYPING },
  );

  const controls = html`
    <${Option} form=${form} name="model" />
    <${Text} live label="Text" rows="5" value=${text} onValue=${(one) => set({ text: one }, true)} />
    <${Chips} label="Examples" title="Try" items=${EXAMPLES} use=${(one) => set({ text: one })} />
    <${Option} form=${form} name="explain" />
    <${Fold} key=${task.error?.code === "pair_mismatch"} title="A pair of texts"
      startsOpen=${Boolean(texts.text_pair) || task.error?.code === "pair_mismatch"}>
      <${Text} live label="Second text" rows="3" value=${pair} hint="For a model that was trained on pairs."
        onValue=${(one) => set({ text_pair: one || undefined }, true)} />
    <//>
    <${MoreOptions} form=${form} />
  `;
  const show = ({ reply, unexplained }, sent) => {
    const [result] = reply.results;
    return html`
      <${Notices} list=${reply.notices} form=${form} />
      <${Card} title="Answer" aside=${answeredBy(reply)}>
        ${answer(result)}${reason(result)}${probabilities(result)}
        ${(result.stage || choices.fast === false) && stage(result, form)}
        ${result.labels && html`<${Threshold} reply=${reply} />`}
      <//>
      <${Failure} error=${unexplained} />
      ${result.explanation && explanation(sent, result, form)}
    `;
  };
  return html`<${Frame} title="Classify" lede="See what a classifier answers, and which words move it."
    controls=${controls} calls=${[task.data?.call ?? call]}>
    <${Result} task=${task} doing="Classifying" form=${form} model=${model}>${show}<//>
    ${!call && empty("Type a text to see what the model makes of it.")}
  <//>`;
}

function answer({ label, labels, value, values, abstained }) {
  const outputs = values && Object.entries(values).map(([name, one]) => `${name}: ${number(one)}`);
  const several = labels ?? outputs;
  const text = several ? several.join(", ") || "No label" : value == null ? label : number(value);
  return html`<p class="answer" aria-live="polite">${ABSTENTIONS[abstained] ?? text}</p>`;
}

const stage = ({ stage: name = "encoder" }, form) =>
  html`<div class="titled">
    <span class="badge">${STAGES[name]}</span>
    <${Check} label="Let the fast stage answer" value=${form.values.fast ?? true}
      onValue=${(on) => form.set({ fast: on && undefined })} />
  </div>`;

// Why the answer is not simply the likeliest label.
function reason({ label, probs, abstained }) {
  const overruled = label != null && probs && probs[label] < ranked(probs)[0][1];
  const why = REASONS[abstained ?? (overruled && "target")];
  return why && html`<p>${withCode(why)}</p>`;
}

function probabilities({ probs }) {
  if (!probs) return null;
  const all = ranked(probs);
  return [
    bars("Probabilities", all.slice(0, MAX_LABELS)),
    all.length > MAX_LABELS &&
      html`<small>The likeliest ${MAX_LABELS} of ${all.length} labels.</small>`,
  ];
}

function Threshold({ reply: { model, version } }) {
  const versions = useCall({ path: modelPath(`${model}@${version}`) }).data?.versions;
  const record = versions?.find((one) => one.version === version)?.record;
  if (!record) return null;
  const { target } = record;
  const own = target ? `, and “${target.label}” from ${percent(target.threshold)}` : "";
  return html`<p>A label is given from ${percent(record.label_threshold ?? USUAL_THRESHOLD)}${own}.</p>`;
}

function explanation({ call, texts }, { explanation: words, probs, label }, form) {
  const target = probs
    ? `“${call.body.explain_label ?? label ?? ranked(probs)[0][0]}”`
    : "a higher value";
  const largest = Math.max(...words.map(({ contribution }) => Math.abs(contribution))) || 1;
  const span = ({ start, end, contribution }) => ({
    start,
    end,
    strength: Math.abs(contribution) / largest,
    tone: contribution >= 0 ? "for" : contribution > -0.05 * largest ? "against" : "against clear",
    title: number(contribution, 3),
  });
  const passages = Object.entries(texts).map(
    ([name, text]) => text && shaded(text, words.filter(({ field }) => field === name).map(span)),
  );
  const columns = [
    ["Word", ({ word }) => word, "words"],
    ["Contribution", ({ contribution }) => fixed(contribution, 3)],
  ];
  const most = number(largest, 2);
  return html`<${Card} title="Which words matter" aside="The fall in the ${probs ? "log-odds" : "value"} when a word is left out">
    ${probs && html`<div class="inline"><${Option} form=${form} name="explain_label" /></div>`}
    ${passages}
    ${scale("diverging", `against (−${most})`, `for ${target} (+${most})`)}
    <${Fold} title="The numbers">${table("Contributions", columns, words)}<//>
  <//>`;
}
