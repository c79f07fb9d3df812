// Two versions of a model, scored on the same rows.

import { jsonOnce } from "../parts/api.js";
import { Button } from "../parts/controls.js";
import { useDataset } from "../parts/datasets.js";
import { table } from "../parts/display.js";
import { MoreOptions, Option, makeForm } from "../parts/forms.js";
import { resultOf } from "../parts/jobs.js";
import { Failure, Notices } from "../parts/messages.js";
import { metricKeys, metricOf } from "../parts/metrics.js";
import { datasetOf } from "../parts/models.js";
import { number, range } from "../parts/numbers.js";
import { Result } from "../parts/result.js";
import { fieldsOf } from "../parts/schema.js";
import { useAction, useCall, useTask } from "../parts/tasks.js";
import { html } from "../parts/ui.js";

const pick = (options, names) => Object.fromEntries(names.map((name) => [name, options?.[name]]));
const newerOf = ([first, second]) => (first.version > second.version ? first : second);

// The form of a comparison. It starts with the newer version's data set and `copied` options.
function useComparisonForm(route, { pair, view }, omit, copied, hint = "") {
  const newer = newerOf(pair);
  const id = view.choices.dataset ?? datasetOf(newer);
  const dataset = useDataset(id, view.set).data;
  const defaults = { dataset: id, ...pick(newer.record.options, copied) };
  return makeForm(route, view, {
    dataset,
    defaults,
    omit,
    main: { dataset: { label: "Rows from", hint } },
  });
}

// `columns` are [heading, scores], for scores that have the number of `rows`.
function scoreTable(columns) {
  const cell = (scores) => (key) => {
    const interval = scores[`${key}_interval`];
    const [, write] = metricOf(key);
    return [
      write(scores[key]),
      interval && html`<small class="below">${range(interval, write)}</small>`,
    ];
  };
  const keys = [...new Set(columns.flatMap(([, scores]) => metricKeys(scores)))];
  return table(
    "Comparison",
    [
      ["Score", (key) => metricOf(key)[0], "words"],
      ...columns.map(([name, one]) => [name, cell(one)]),
    ],
    ["rows", ...keys],
  );
}

// Each version is evaluated by a job, without the rows that either trained on.
export function CompareClassifiers({ name, pair, view }) {
  const copied = ["text_column", "label_column", "label_separator", "skip_bad_rows"];
  const hint = "A version trains on all of a small data set. Then choose other labelled rows.";
  const omit = ["model", "unseen_by", "include_trained", "by"];
  const form = useComparisonForm("POST /v1/evaluations", { pair, view }, omit, copied, hint);
  const models = pair.map(({ version }) => `${name}@${version}`);
  const starting = useAction();

  async function start() {
    const evaluate = (model, at) =>
      jsonOnce({
        path: "v1/evaluations",
        body: { ...form.values, model, unseen_by: [models[1 - at]] },
      });
    view.set({ jobs: (await Promise.all(models.map(evaluate))).map(({ id }) => id) });
  }

  const { jobs } = view.choices;
  const wait = (signal) =>
    Promise.all(jobs.map((id) => resultOf({ id, status: "queued" }, signal)));
  const task = useTask(jobs && wait, jobs);
  const run = () => starting.run(start);
  const show = (results) => html`
    ${scoreTable(results.map(({ model, version, metrics }) => [`${model}@${version}`, metrics]))}
    <small>On the rows of ${results[0].dataset} that neither trained on, with 95% intervals.</small>
  `;
  return html`
    <${Option} form=${form} name="dataset" />
    <${MoreOptions} form=${form} title="Its columns" />
    <div class="actions"><${Button} off=${starting.busy || task.loading} onPress=${run}>Compare<//></div>
    <${Failure} error=${starting.error} form=${form} retry=${run} again="Compare again" />
    <${Result} task=${task} doing="Evaluating" form=${form}>${show}<//>
  `;
}

// Both sets of terms are fitted again to the rows that both can use, and share their folds.
export function CompareFits({ name, pair, view }) {
  const route = "POST /v1/regressions/compare";
  const copied = Object.keys(fieldsOf(route)).filter((one) => one !== "dataset");
  const form = useComparisonForm(route, { pair, view }, ["rows", "models"], copied);
  const terms = ["formula", "response", "predictors", "intercept"];
  const models = pair.map(({ record }) => pick(record.options, terms));
  const task = useCall({ path: "v1/regressions/compare", body: { ...form.values, models } });
  const column = ({ held_out: held, aic }, at) => [
    `${name}@${pair[at].version}`,
    { ...held, aic, rows: held.n },
  ];
  const show = (reply) => html`
    ${scoreTable(reply.models.map(column))}
    <small>${
      `Each version's terms, fitted again without a penalty to the same ${number(reply.n)} rows. ` +
      "Every score but the AIC is of held-out rows."
    }</small>
    <${Notices} list=${reply.notices} form=${form} />
  `;
  return html`
    <${Option} form=${form} name="dataset" />
    <${MoreOptions} form=${form} />
    <${Result} task=${task} doing="Comparing" form=${form}>${show}<//>
  `;
}
