// Pairs: how often a language model prefers the good sentence of a minimal pair, by group.

import { Menu } from "../parts/controls.js";
import { nameOf, preview, useDataset } from "../parts/datasets.js";
import { Card, answeredBy, empty, figures, table } from "../parts/display.js";
import { MoreOptions, Option, Options, makeForm } from "../parts/forms.js";
import { Frame } from "../parts/frame.js";
import { Notices } from "../parts/messages.js";
import { fixed, number, percent, range } from "../parts/numbers.js";
import { mainDatasetMenu } from "../parts/opening.js";
import { OwnJob, StartButton, useOwnJob } from "../parts/own-job.js";
import { Result } from "../parts/result.js";
import { fieldsOf } from "../parts/schema.js";
import { html } from "../parts/ui.js";
import { useReading } from "../parts/uploads.js";
import { languageModelMenu } from "./surprisal.js";

export const view = {
  title: "Pairs",
  tab: "Language",
  component: Pairs,
  start: { dataset: null, model: "gpt2" },
};

const ROUTE = "POST /v1/evaluations";
const MAIN = ["model", "good_column", "bad_column", "by"];
const FIELDS = ["dataset", ...MAIN, "bos", "masking"]; // the route's others are for other models

function Pairs({ choices, set }) {
  const source = useDataset(choices.dataset, set);
  const dataset = source.data;
  const columns = dataset?.columns.map(nameOf) ?? [];
  const named = (pattern) => columns.find((name) => pattern.test(name));
  const columnMenu =
    (label, ...others) =>
    (props) =>
      html`<${Menu} label=${label} ...${props} choices=${[...others, ...columns]} />`;
  const form = makeForm(
    ROUTE,
    { choices, set },
    {
      dataset,
      related: useReading(dataset),
      omit: Object.keys(fieldsOf(ROUTE)).filter((name) => !FIELDS.includes(name)),
      defaults: {
        model: "gpt2",
        good_column: named(/(^|_)(good|grammatical)($|_)/i),
        bad_column: named(/(^|_)(bad|ungrammatical)($|_)/i),
      },
      main: {
        dataset: mainDatasetMenu,
        model: languageModelMenu,
        good_column: columnMenu("Good sentences"),
        bad_column: columnMenu("Bad sentences"),
        by: columnMenu("By", [undefined, "Nothing"]),
      },
    },
  );
  const { good_column: good, bad_column: bad, by } = form.values;
  const call = dataset &&
    good &&
    bad && {
      path: "v1/evaluations",
      body: form.values,
      python: ["job = client.evaluate"],
      then: ['print(job.result["metrics"])'],
    };
  const own = useOwnJob({ choices, set }, call);

  const controls = html`
    <${Option} form=${form} name="dataset" />
    ${dataset && html`<${Options} form=${form} names=${MAIN} /><${MoreOptions} form=${form} />`}
    <${StartButton} own=${own}>Evaluate<//>
  `;
  return html`<${Frame} title="Pairs" controls=${controls} calls=${[call]}
    lede="Count how often a language model prefers the good sentence of a minimal pair.">
    <${Result} task=${source} doing="Reading the columns">
      ${(one) => preview(one, call ? [good, bad, by] : columns)}
    <//>
    <${OwnJob} own=${own} form=${form} prompt="Press Evaluate. The job and its scores will show here.">
      ${(result) => html`<${Notices} list=${result.notices} form=${form} />${scores(result, by)}`}
    <//>
    ${!choices.dataset && empty("Drop a table with a good and a bad sentence in each row, such as BLiMP's.")}
    ${dataset && !call && empty("Choose the columns of the good and the bad sentences.")}
  <//>`;
}

function scores({ metrics, groups, ...reply }, by) {
  const interval = ({ ci_low, ci_high }) => range([ci_low, ci_high]);
  const columns = [
    [by, ({ value }) => value ?? "(empty)", "words"],
    ["Accuracy", (one) => html`<strong>${percent(one.metrics.accuracy)}</strong>`],
    ["95% interval", (one) => interval(one.metrics)],
    ["Pairs", (one) => number(one.metrics.rows)],
    ["Ties", (one) => number(one.metrics.ties)],
    ["Difference (bits)", (one) => fixed(one.metrics.mean_difference_bits)],
  ];
  return html`<${Card} title="Preferred the good sentence" aside=${answeredBy(reply)}>
    ${figures([
      ["Accuracy", percent(metrics.accuracy), `95%: ${interval(metrics)}`],
      ["Pairs", number(metrics.rows)],
      ["Ties", number(metrics.ties), "They count as wrong"],
      ["Mean difference", `${fixed(metrics.mean_difference_bits)} bits`, "Bad less good"],
    ])}
    ${groups.length > 0 && table("Groups", columns, groups, { stacks: true })}
    <small>Each sentence is scored whole. Chance is 50%.</small>
  <//>`;
}
