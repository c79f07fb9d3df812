// Starting a classifier from label names. `choices.job` is the job that makes its first version.

import { go } from "../parts/address.js";
import { labelNames, trainCall } from "../parts/classifiers.js";
import { Button, Check, Menu } from "../parts/controls.js";
import { exampleOf, preview, textColumn, useDataset } from "../parts/datasets.js";
import { empty } from "../parts/display.js";
import { MoreOptions, Option, Options, makeForm } from "../parts/forms.js";
import { JobCard } from "../parts/job-card.js";
import { isUnfinished, addVersion, useJob } from "../parts/jobs.js";
import { Failure } from "../parts/messages.js";
import { mainDatasetMenu } from "../parts/opening.js";
import { Result } from "../parts/result.js";
import { storageChanged, useAction } from "../parts/tasks.js";
import { html, useLayoutEffect } from "../parts/ui.js";
import { useReading } from "../parts/uploads.js";

const EXAMPLE = {
  name: "inbox",
  labels: ["billing", "delivery", "returns", "account login", "faulty product", "product question"],
};
const RETRAIN_EVERY = 10; // labels; a new model fits only a head, which takes seconds

export function useStart(choices, set) {
  const texts = useDataset(choices.dataset, set);
  const dataset = texts.data;
  const form = makeForm(
    "POST /v1/classifiers",
    { choices, set },
    {
      dataset,
      related: useReading(dataset),
      omit: ["replay"],
      defaults: {
        method: "head",
        text_column: dataset && textColumn(dataset),
        ...(exampleOf(dataset) === "inbox.csv" && EXAMPLE),
      },
      main: {
        dataset: mainDatasetMenu,
        text_column: (props) =>
          html`<${Menu} label="Text column" choices=${form.columns ?? []} ...${props} />`,
        name: { hint: "" },
        labels: labelNames,
        task: ({ value, onValue }) =>
          html`<${Check} label="A text may have several labels" value=${value === "multi_label"}
          onValue=${(on) => onValue(on ? "multi_label" : undefined)} />`,
      },
    },
  );
  const { name, text_column } = form.values;
  const call = dataset && trainCall({ name, ...form.values });
  const starting = useAction();
  const job = useJob(choices.job).data;

  async function start() {
    const started = await addVersion(call);
    if (started) set({ job: started.id }, true);
  }
  const run = () => starting.run(start);

  useLayoutEffect(() => {
    if (job?.status !== "succeeded") return;
    go(
      "label",
      {
        model: job.name,
        dataset: choices.dataset,
        text_column: choices.text_column,
        every: RETRAIN_EVERY,
      },
      true,
    );
    storageChanged();
  }, [job?.status]);

  const isBusy = starting.busy || (job && isUnfinished(job));
  const controls = html`
    <${Option} form=${form} name="dataset" />
    ${dataset && html`<${Option} form=${form} name="text_column" />`}
    <${Options} form=${form} names=${["name", "labels", "task"]} />
    <${MoreOptions} form=${form} />
    <${Button} class="primary" off=${!call || isBusy} onPress=${run}>Start<//>
  `;
  const results = html`
    <${Failure} error=${starting.error} form=${form} retry=${call && run} again="Start again" />
    <${Result} task=${texts} doing="Reading the columns">${(one) => preview(one, [text_column])}<//>
    ${
      job
        ? html`<${JobCard} key=${job.id} job=${job} form=${form} retry=${call && run} />`
        : empty("Name the labels and press Start. A first version is live in seconds.")
    }
  `;
  return { controls, calls: [call], results };
}
