// Train: start a classifier's or a tagger's job and follow it; then read the versions of that name.

import { Button, Menu, Text } from "../parts/controls.js";
import { useDataset } from "../parts/datasets.js";
import { empty } from "../parts/display.js";
import { MoreOptions, Option } from "../parts/forms.js";
import { Frame } from "../parts/frame.js";
import { useManages } from "../parts/identity.js";
import { JobCard } from "../parts/job-card.js";
import { JOB_LIST, isUnfinished, addVersion } from "../parts/jobs.js";
import { Failure } from "../parts/messages.js";
import { PROMOTE, useModels } from "../parts/models.js";
import { mainDatasetMenu } from "../parts/opening.js";
import { Result } from "../parts/result.js";
import { useAction, useStored } from "../parts/tasks.js";
import { html, useRef } from "../parts/ui.js";
import { useReading } from "../parts/uploads.js";
import { Versions } from "./models-versions.js";
import { classifierTraining } from "./train-classifier.js";
import { holdsSpans, taggerTraining } from "./train-tagger.js";

export const view = { title: "Train", component: Train, start: { dataset: "reviews.csv" } };

// Each gives its `form`, `call`, `controls` and `preview`, and the choices that it `guessed`.
const TRAININGS = { classifier: classifierTraining, tagger: taggerTraining };
const KINDS = [
  ["classifier", "Classifier: labels whole texts"],
  ["tagger", "Tagger: finds spans in texts"],
];

function Train({ choices, set }) {
  const source = useDataset(choices.dataset, set);
  const dataset = source.data;
  const kind = choices.kind ?? (dataset && holdsSpans(dataset) ? "tagger" : "classifier");
  const manages = useManages();
  const names = useModels()
    .filter((one) => one.kind === kind && one.origin === "stored" && manages(one.id))
    .map(({ id }) => id);
  const main = {
    dataset: mainDatasetMenu,
    name: ({ value }) =>
      html`<${Text} label="Name" value=${value} suggestions=${names}
        hint="Training under a name again adds a version."
        onValue=${(name) => set({ name: name.trim() || undefined, version: undefined })} />`,
    promote: PROMOTE,
  };
  const training = TRAININGS[kind](
    { choices, set },
    { dataset, related: useReading(dataset), main },
  );
  const { form, call } = training;
  const { name } = form.values;
  const starting = useAction();

  function train() {
    set({ ...training.guessed, version: undefined }, true); // so that another file keeps them
    starting.run(() => addVersion(call));
  }

  const controls = html`
    <${Option} form=${form} name="dataset" />
    <${Menu} label="Kind of model" choices=${KINDS} value=${kind} onValue=${(one) => set({ kind: one })} />
    ${training.controls}
    <${MoreOptions} form=${form} />
    <${Button} class="primary" off=${!call || starting.busy} onPress=${train}>Train<//>
  `;
  return html`<${Frame} title="Train" controls=${controls} calls=${[call]}
    lede="Turn a table of labelled texts into a model that is served at once.">
    <${Failure} error=${starting.error} form=${form} retry=${call && train} again="Train again" />
    <${Result} task=${source} doing="Reading the columns">${training.preview}<//>
    ${!choices.dataset && empty("Drop a file, or choose a data set. A tagger takes CoNLL, or JSONL with spans.")}
    <${Jobs} kind=${kind} name=${name} form=${form} retry=${call && train} />
    ${
      names.includes(name) &&
      html`<${Versions} name=${name} choices=${choices} set=${set} form=${form} />`
    }
  <//>`;
}

// The latest job for this name, and each that has been unfinished since the view was opened.
function Jobs({ kind, name, form, retry }) {
  const task = useStored(JOB_LIST);
  const followed = useRef(new Set()).current;
  function show({ data }) {
    const jobs = data.filter((job) => job.kind === kind);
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
