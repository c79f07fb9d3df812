// Words: the nearest words to one word, or to a sum of words less others.

import { Chips } from "../parts/controls.js";
import { Card, answeredBy, empty, table, visible } from "../parts/display.js";
import { MoreOptions, Option, Options, makeForm } from "../parts/forms.js";
import { Frame } from "../parts/frame.js";
import { hasRole } from "../parts/identity.js";
import { Notices } from "../parts/messages.js";
import { ModelMenu, ofKind } from "../parts/models.js";
import { fixed } from "../parts/numbers.js";
import { Picture } from "../parts/picture.js";
import { Result } from "../parts/result.js";
import { SecondFile } from "../parts/second-file.js";
import { useCall } from "../parts/tasks.js";
import { html } from "../parts/ui.js";

const EXAMPLES = {
  Royalty: { positive: ["king", "woman"], negative: ["man"] },
  Capitals: { positive: ["paris", "italy"], negative: ["france"] },
  "One word": { positive: ["violin"], negative: undefined },
};

export const view = {
  title: "Words",
  tab: "Language",
  component: Words,
  start: { model: "bert", ...EXAMPLES.Royalty },
  role: "inference",
};

function Words({ choices, set }) {
  const form = makeForm(
    "POST /v1/neighbors",
    { choices, set },
    {
      omit: ["inputs"],
      main: {
        model: (props) =>
          html`<${ModelMenu} suits=${ofKind("causal_lm", "masked_lm", "encoder")} ...${props} />`,
        word_vectors: (props) =>
          html`<${SecondFile} label="Vectors" ...${props} others=${[[undefined, "A model's own"]]}
          button="Upload a GloVe file" options=${{ format: "text" }}
          hint="A GloVe, word2vec or fastText text file: a word and its numbers on each line." />`,
        positive: {
          label: "Add",
          hint: "Words are taken as typed. To GPT-2, a space before one matters.",
        },
        negative: { label: "Subtract", hint: "" },
      },
    },
  );
  const { word_vectors: file, positive, negative } = form.values;
  const model = file ? undefined : form.values.model;
  const call = (positive || negative) && {
    path: "v1/neighbors",
    body: { ...form.values, model },
    python: ["reply = client.neighbors"],
    then: ["print(reply.to_polars())"],
  };
  const task = useCall(call);

  const controls = html`
    ${(file || hasRole("member")) && html`<${Option} form=${form} name="word_vectors" />`}
    ${!file && html`<${Option} form=${form} name="model" />`}
    <${Options} form=${form} names=${["positive", "negative"]} />
    <${Chips} label="Examples" title="Try" items=${EXAMPLES} use=${set} />
    <${MoreOptions} form=${form} />
  `;
  const columns = [
    ["Word", ({ token }) => visible(token), "words"],
    ["Cosine", ({ similarity }) => fixed(similarity, 3)],
  ];
  const show = ({ results: [{ text, neighbors }], ...reply }, sent) => html`
    <${Notices} list=${reply.notices} form=${form} />
    <${Card} title=${text} aside=${reply.model ? answeredBy(reply) : "Your vectors"}>
      ${table("Nearest words", columns, neighbors)}
      <small>Each word is scaled to length 1 first. The words that you gave are left out.</small>
      <${Picture} call=${sent} form=${form} description="The words on their first two principal components" />
    <//>
  `;
  return html`<${Frame} title="Words" controls=${controls} calls=${[call]}
    lede="Add and subtract word vectors, and see which words are nearest.">
    <${Result} task=${task} doing="Searching" form=${form} model=${model}>${show}<//>
    ${!call && empty("Type a word to add.")}
  <//>`;
}
