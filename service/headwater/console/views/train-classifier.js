// Train's form for a classifier.

import { labelNames, trainCall } from "../parts/classifiers.js";
import { Check, Fold, Menu } from "../parts/controls.js";
import { exampleOf, preview, textColumn } from "../parts/datasets.js";
import { Option, Options, makeForm } from "../parts/forms.js";
import { Generated } from "../parts/generated.js";
import { html } from "../parts/ui.js";

const METHODS = {
  auto: "Automatic: the better of two",
  head: "Head only: quickest",
  finetune: "Fine-tune the encoder",
  mlp: "Baseline: MLP",
  cnn: "Baseline: CNN",
};
const SAFEGUARDS = ["off_topic_rate", "abstain_precision", "target"];
const BASE_CHOICE = ["base_candidates", "max_latency_ms"];

// `shared` has the form's `dataset`, `related` and `main` controls that every kind has.
export function classifierTraining(view, shared) {
  const { dataset } = shared;
  const { choices } = view;
  const columnMenu = (label, others) => (props) =>
    html`<${Menu} label=${label} ...${props} choices=${[...others, ...(form.columns ?? [])]} />`;
  const several = dataset?.columns.filter(isIndicator).map(({ name }) => name) ?? [];
  const indicators = several.length > 1 ? [[several, "Each column of ones and zeros"]] : [];
  const isAuto = choices.base === "auto";
  const form = makeForm("POST /v1/classifiers", view, {
    ...shared,
    defaults: dataset && guess(dataset, choices),
    omit: ["replay", ...(isAuto ? [] : BASE_CHOICE)],
    main: {
      ...shared.main,
      text_column: columnMenu("Texts", []),
      label_column: columnMenu("Labels", [[null, "None"], ...indicators]),
      method: { names: METHODS, hint: "" },
      labels: labelNames,
      base: (props) => html`<div class="stack">
        <${Check} label="Try several encoders, and take the best" value=${isAuto}
          onValue=${(on) => props.onValue(on ? "auto" : undefined)} />
        ${!isAuto && html`<${Generated} name="base" schema=${form.fields.base} hint="Any served encoder or decoder." ...${props} />`}
      </div>`,
      base_candidates: { label: "Encoders to try" },
      max_latency_ms: { label: "Longest time for a text, in ms" },
      fast: { label: "Add a fast stage" },
      off_topic_rate: { label: "Off-topic rate" },
      abstain_precision: {},
      target: {},
    },
  });
  const { name, text_column, label_column, labels } = form.values;
  const speed = ["base", ...(isAuto ? BASE_CHOICE : []), "fast"];
  const fold = (title, names) =>
    html`<${Fold} title=${title} startsOpen=${names.some((one) => one in choices)}>
      <${Options} form=${form} names=${names} />
    <//>`;
  return {
    form,
    call: dataset && trainCall({ name, ...form.values }),
    guessed: { text_column, label_column },
    preview: (one) => preview(one, [text_column, label_column].flat()),
    controls: html`
      ${dataset && html`<div class="row"><${Options} form=${form} names=${["text_column", "label_column"]} /></div>`}
      <${Options} form=${form} names=${["name", "method", "promote"]} />
      <${Fold} key=${label_column === null} title="Start from label names" startsOpen=${label_column === null || Boolean(labels)}>
        <${Option} form=${form} name="labels" />
      <//>
      ${fold("Encoder and speed", speed)}
      ${fold("Off-topic texts, abstaining and a target", SAFEGUARDS)}
    `,
  };
}

const isIndicator = ({ type, min, max }) => type === "integer" && min === 0 && max === 1;

// The labels are taken to be in the column `label`, or else in the one with fewest values.
function guess(dataset, choices) {
  const text = choices.text_column ?? textColumn(dataset);
  const others = dataset.columns.filter(({ name }) => name !== text);
  const [fewest] = others
    .filter(({ distinct }) => distinct > 1 && distinct < dataset.rows)
    .sort((a, b) => a.distinct - b.distinct);
  const labels = others.find(({ name }) => name === "label") ?? fewest;
  const name = exampleOf(dataset) === "reviews.csv" ? "reviews" : undefined;
  return { name, text_column: text, label_column: labels?.name ?? null };
}
