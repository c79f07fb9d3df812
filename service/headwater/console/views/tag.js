// Tag: type a text, and see the spans that a tagger finds in it.

import { Chips, Text } from "../parts/controls.js";
import { Card, answeredBy, empty, link, table } from "../parts/display.js";
import { MoreOptions, Option, makeForm } from "../parts/forms.js";
import { Frame } from "../parts/frame.js";
import { hasRole } from "../parts/identity.js";
import { Notices } from "../parts/messages.js";
import { ModelMenu, ofKind, offerImport } from "../parts/models.js";
import { percent } from "../parts/numbers.js";
import { Result } from "../parts/result.js";
import { highlighted } from "../parts/spans.js";
import { TYPING, useCall } from "../parts/tasks.js";
import { html } from "../parts/ui.js";

const EXAMPLES = {
  Names: "Ada Lovelace wrote to the Royal Society in London.",
  Order: "Hi 👋 this is Maria Lopez. Can you send order 48213 to Lisbon?",
};

export const view = {
  title: "Tag",
  component: Tag,
  start: { text: EXAMPLES.Names },
  role: "inference",
};

const COLUMNS = [
  ["Text", ({ text }) => html`<bdi>${text}</bdi>`, "words"],
  ["Label", ({ label }) => label, "words"],
  ["Start", ({ start }) => start],
  ["End", ({ end }) => end],
  ["Probability", ({ prob }) => percent(prob)],
];

function Tag({ choices, set }) {
  const { model, text = "" } = choices;
  const main = { model: (props) => html`<${ModelMenu} suits=${ofKind("tagger")} ...${props} />` };
  const form = makeForm("POST /v1/tag", { choices, set }, { omit: ["inputs"], main });
  const call = model &&
    text.trim() !== "" && {
      path: "v1/tag",
      body: { model, inputs: text, ...form.values },
      python: ["reply = client.tag"],
      then: ["print(reply.results[0].spans)"],
    };
  const task = useCall(call, { delay: TYPING });

  const controls = html`
    <${Option} form=${form} name="model" />
    <${Text} live label="Text" rows="6" value=${text} onValue=${(one) => set({ text: one }, true)} />
    <${Chips} label="Examples" title="Try" items=${EXAMPLES} use=${(one) => set({ text: one })} />
    <${MoreOptions} form=${form} />
  `;
  function show(reply, sent) {
    const [{ spans, truncated }] = reply.results;
    return html`
      <${Notices} list=${reply.notices} form=${form} />
      <${Card} title="Spans" aside=${answeredBy(reply)}>
        ${highlighted(sent.body.inputs, spans)}
        ${truncated && html`<p class="alarm">The end of the text was not read.</p>`}
        ${spans.length ? table("Spans", COLUMNS, spans, { stacks: true }) : empty("The model finds no span in this text.")}
      <//>
    `;
  }
  const train = hasRole("member") && [
    " You can ",
    link("train one", "train", { kind: "tagger", dataset: null }),
    ".",
  ];
  return html`<${Frame} title="Tag" lede="See the names, places and other spans that a tagger finds."
    controls=${controls} calls=${[call]}>
    <${Result} task=${task} doing="Tagging" form=${form} model=${model}>${show}<//>
    ${!model && empty("Choose a tagger.", train, offerImport("names", "dslim/bert-base-NER"))}
    ${model && !call && empty("Type a text to see its spans.")}
  <//>`;
}
