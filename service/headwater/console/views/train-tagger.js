// Train's form for a tagger. The server finds the columns of texts and spans by itself.

import { decode } from "../parts/address.js";
import { nameOf, preview, sizeOf } from "../parts/datasets.js";
import { Card } from "../parts/display.js";
import { Options, makeForm } from "../parts/forms.js";
import { highlighted } from "../parts/spans.js";
import { html } from "../parts/ui.js";

// A cell with an object that has an `end`, or with a list of a start, an end and a label.
const SPANS = /^\s*[[{].*(["']end(_offset)?["']\s*:|\d"?,\s*"?\d+"?,\s*["'])/s;
const SHOWN = 3; // rows

export const holdsSpans = ({ columns, head }) =>
  columns.some(({ name }) => name === "spans" || head.some((row) => SPANS.test(row[name])));

export function taggerTraining(view, shared) {
  const form = makeForm("POST /v1/taggers", view, { ...shared, omit: ["replay"] });
  return {
    form,
    call: shared.dataset && {
      path: "v1/taggers",
      body: { name: undefined, ...form.values },
      python: ["job = client.train_tagger"],
      then: ['print(job.result["metrics"])'],
    },
    preview: (one) => (one.format === "conll" ? sentences(one) : preview(one)),
    controls: html`<${Options} form=${form} names=${["name", "promote"]} />`,
  };
}

// Only a CoNLL file's spans are highlighted, since other files may count their offsets otherwise.
function sentences(dataset) {
  const rows = dataset.head.map(({ text, spans }) => [text, decode(spans)]);
  const tagged = rows.filter(([, spans]) => Array.isArray(spans) && spans.length > 0);
  if (!tagged.length) return preview(dataset);
  return html`<${Card} title=${nameOf(dataset)} aside=${sizeOf(dataset)}>
    ${tagged.slice(0, SHOWN).map((row) => highlighted(...row))}
  <//>`;
}
