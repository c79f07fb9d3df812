// Train: start a classifier's job and follow it; then read the versions of that name.

import { labelNames, trainCall } from "../parts/classifiers.js";
import { Button, Fold, Menu, Text } from "../parts/controls.js";
import { exampleOf, preview, textColumn, useDataset } from "../parts/datasets.js";
import { empty } from "../parts/display.js";
import { MoreOptions, Option, Options, makeForm } from "../parts/forms.js";
import { Frame } from "../parts/frame.js";
import { JobCard } from "../parts/job-card.js";
import { JOB_LIST, isUnfinished, addVersion } from "../parts/jobs.js";
import { Failure } from "../parts/messages.js";
import { useModels } from "../parts/models.js";
import { mainDatasetMenu } from "../parts/opening.js";
import { Result } from "../parts/result.js";
import { useAction, useStored } from "../parts/tasks.js";
import { html, useRef } from "../parts/ui.js";
import { useReading } from "../parts/uploads.js";
import { Versions } from "./models-versions.js";

export const view = { title: "Train", component: Train, start: { dataset: "reviews.csv" } };

const METHODS = {
  auto: "Automatic: the better of two",
  head: "Head only: quickest",
  finetune: "Fine-tune the encoder",
  mlp: "Baseline: MLP",
  cnn: "Baseline: CNN",
};
const PROMOTIONS = { if_better: "If it is no worse", always: "Always", never: "Never" };
const SAFEGUARDS = ["off_topic_rate", "abstain_precision", "target"];

function Train({ choices, set }) {
  const source = useDataset(choices.dataset, set);
  const dataset = source.data;
  const stored = useModels().filter(
    ({ kind, origin }) => kind === "classifier" && origin === "stored",
  );
  const names = stored.map(({ id }) => id);
  const form = trainForm({ choices, set }, dataset, useReading(dataset), names);
  const { name, text_column, label_column, labels } = form.values;
  const call = dataset && trainCall({ name, ...form.values });
  const starting = useAction();

  function train() {
    set({ text_column, label_column, version: undefined }, true); // so that another file keeps them
    starting.run(() => addVersion(call));
  }

  const controls = html`
    <${Option} form=${form} name="dataset" />
    ${dataset && html`<div class="row"><${Options} form=${form} names=${["text_column", "label_column"]} /></div>`}
    <${Options} form=${form} names=${["name", "method", "promote"]} />
    <${Fold} key=${label_column === null} title="Start from label names" startsOpen=${label_column === null || Boolean(labels)}>
      <${Option} form=${form} name="labels" />
    <//>
    <${Fold} title="Off-topic texts, abstaining and a target" startsOpen=${SAFEGUARDS.some((one) => one in choices)}>
      <${Options} form=${form} names=${SAFEGUARDS} />
    <//>
    <${MoreOptions} form=${form} />
    <${Button} class="primary" off=${!call || starting.busy} onPress=${train}>Train<//>
  `;
  return html`<${Frame} title="Train" controls=${controls} calls=${[call]}
    lede="Turn a table of labelled texts into a classifier that is served at once.">
    <${Failure} error=${starting.error} form=${form} retry=${call && train} again="Train again" />
    <${Result} task=${source} doing="Reading the columns">
      ${(one) => preview(one, [text_column, label_column].flat())}
    <//>
    <${Jobs} name=${name} form=${form} retry=${call && train} />
    ${
      names.includes(name) &&
      html`<${Versions} name=${name} choices=${choices} set=${set} form=${form} />`
    }
  <//>`;
}

function trainForm(view, dataset, reading, names) {
  const columnMenu = (label, others) => (props) =>
    html`<${Menu} label=${label} ...${props} choices=${[...others, ...(form.columns ?? [])]} />`;
  const several = dataset?.columns.filter(isIndicator).map(({ name }) => name) ?? [];
  const indicators = several.length > 1 ? [[several, "Each column of ones and zeros"]] : [];
  const form = makeForm("POST /v1/classifiers", view, {
    dataset,
    related: reading,
    defaults: dataset && guess(dataset, view.choices),
    main: {
      dataset: mainDatasetMenu,
      text_column: columnMenu("Texts", []),
      label_column: columnMenu("Labels", [[null, "None"], ...indicators]),
      name: ({ value }) =>
        html`<${Text} label="Name" value=${value} suggestions=${names}
          hint="Training under a name again adds a version."
          onValue=${(name) => view.set({ name: name.trim() || undefined, version: undefined })} />`,
      method: { names: METHODS, hint: "" },
      promote: { label: "Go live", names: PROMOTIONS, hint: "" },
      labels: labelNames,
      off_topic_rate: { label: "Off-topic rate" },
      abstain_precision: {},
      target: {},
    },
  });
  return form;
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

// The latest job for this name, and each that has been unfinished since the view was opened.
function Jobs({ name, form, retry }) {
  const task = useStored(JOB_LIST);
  const followed = useRef(new Set()).current;
  function show({ data }) {
    const jobs = data.filter(({ kind }) => kind === "classifier");
    for (const job of jobs.filter(isUnfinished)) followed.add(job.id);
    const latest = jobs.find((job) => job.name === name);
    const shown = jobs.filter((job) => job === latest || followed.has(job.id));
    const card = (job) =>
      html`<${JobCard} key=${job.id} job=${job} ...${job === latest && { form, retry }} />`;
    return shown.length
      ? shown.map(card)
      : empty("Press Train. The job and its loss will show here.");
  }
  return html`<${Result} task=${task} doing="Listing the jobs">${show}<//>`;
}
