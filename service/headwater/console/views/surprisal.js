// Surprisal: a job adds a language model's measures to a table of words, which then goes to Regress.

import { Menu } from "../parts/controls.js";
import {
  firstRows,
  isNumeric,
  nameOf,
  preview,
  sizeOf,
  textColumn,
  useDataset,
} from "../parts/datasets.js";
import { Card, empty, link, links } from "../parts/display.js";
import { MoreOptions, Option, Options, makeForm } from "../parts/forms.js";
import { Frame } from "../parts/frame.js";
import { Columns } from "../parts/generated.js";
import { Notices } from "../parts/messages.js";
import { ModelMenu, ofKind } from "../parts/models.js";
import { number } from "../parts/numbers.js";
import { mainDatasetMenu } from "../parts/opening.js";
import { OwnJob, StartButton, useOwnJob } from "../parts/own-job.js";
import { Result } from "../parts/result.js";
import { SecondFile } from "../parts/second-file.js";
import { html } from "../parts/ui.js";
import { useReading } from "../parts/uploads.js";

export const view = {
  title: "Surprisal",
  tab: "Language",
  component: Surprisal,
  start: { dataset: "reading.csv", model: "gpt2" },
};

// The usual names of a reading study's columns.
const USUAL = {
  word: /^(word|region|token)$/i,
  text: /^(item|sentence|story|passage)([_.]?(id|number))?$/i,
  order: /^(word[_.]?)?(position|zone|order|index|number)$/i,
  reader: /^(subj|subject|participant|reader|worker)([_.]?id)?$/i,
  time: /^(rt|reading[_.]?time|duration)$/i,
};
const PREDICTORS = ["surprisal_bits", "surprisal_lag1_bits", "length", "log_frequency"];
const FREQUENCY_COLUMNS = ["frequency_word_column", "frequency_count_column"];

const usual = (columns, role) => columns.map(nameOf).find((name) => USUAL[role].test(name));

export const languageModelMenu = (props) =>
  html`<${ModelMenu} suits=${ofKind("causal_lm", "masked_lm")} ...${props} />`;

function Surprisal({ choices, set }) {
  const source = useDataset(choices.dataset, set);
  const dataset = source.data;
  const counts = useDataset(choices.frequency_dataset).data;
  const form = scoreForm({ choices, set }, dataset, counts, useReading(dataset));
  const { text_column, group_by, order_by } = form.values;
  const call = dataset && {
    path: "v1/bulk/score",
    body: form.values,
    python: ["job = client.bulk", "score"],
    then: ['print(job.result["dataset"])'],
  };
  const own = useOwnJob({ choices, set }, call);

  const names = ["model", "text_column", "group_by", "order_by", "frequency_dataset"];
  const controls = html`
    <${Option} form=${form} name="dataset" />
    ${
      dataset &&
      html`
      <${Options} form=${form} names=${[...names, ...(counts ? FREQUENCY_COLUMNS : []), "space_correction"]} />
      <${MoreOptions} form=${form} />
    `
    }
    <${StartButton} own=${own}>Score<//>
  `;
  return html`<${Frame} title="Surprisal" controls=${controls} calls=${[call]}
    lede="Add each word's surprisal, length and frequency to a table, and go on to a regression.">
    <${Result} task=${source} doing="Reading the columns">
      ${(one) => preview(one, [text_column, group_by, order_by].flat())}
    <//>
    <${OwnJob} own=${own} form=${form} prompt="Press Score. The job and the new table will show here.">
      ${(result) => html`<${Scored} result=${result} form=${form} />`}
    <//>
    ${!choices.dataset && empty("Drop a table with a word in each row, or choose a data set.")}
  <//>`;
}

function scoreForm(view, dataset, counts, reading) {
  const columnMenu = (label, hint, among, other) => (props) =>
    html`<${Menu} label=${label} hint=${hint} ...${props}
      choices=${[...(other ? [other] : []), ...(among?.map(nameOf) ?? [])]} />`;
  const detected = [undefined, "By its name"];
  const chooseCounts = (id) =>
    view.set({
      frequency_dataset: id,
      frequency_word_column: undefined,
      frequency_count_column: undefined,
    });
  return makeForm("POST /v1/bulk/score", view, {
    dataset,
    related: reading,
    defaults: dataset && guess(dataset),
    main: {
      dataset: mainDatasetMenu,
      model: languageModelMenu,
      text_column: columnMenu("Words", "", dataset?.columns),
      group_by: ({ value, onValue }) =>
        html`<${Columns} label="One text for each" columns=${dataset?.columns.map(nameOf) ?? []} value=${value}
          onValue=${(names = []) => onValue(names)}
          hint="Its rows are joined. With no tick and no order, each row is a whole text." />`,
      order_by: columnMenu(
        "Word order",
        "Rows with the same text and order are one word, read by several people.",
        dataset?.columns.filter(isNumeric),
        [null, "None"],
      ),
      frequency_dataset: ({ value }) =>
        html`<${SecondFile} label="Frequencies" value=${value} onValue=${chooseCounts} others=${[[undefined, "None"]]}
          button="Upload counts or a corpus" hint=${"It adds `log_frequency`."} />`,
      frequency_word_column: columnMenu("Its words", "", counts?.columns, detected),
      frequency_count_column: columnMenu("Its counts", "", counts?.columns, detected),
      space_correction: { hint: "Gives a space's probability to the word before it." },
    },
  });
}

// Only a table with a column of words is taken to have groups and an order.
function guess(dataset) {
  const { columns } = dataset;
  const [word, group] = [usual(columns, "word"), usual(columns, "text")];
  const always = { model: "gpt2", name: `${nameOf(dataset)} with surprisal`.slice(-255) };
  if (!word) return { ...always, text_column: textColumn(dataset), order_by: null };
  const order = usual(columns.filter(isNumeric), "order") ?? null;
  return { ...always, text_column: word, group_by: group ? [group] : [], order_by: order };
}

function rounded(table, names) {
  const cell = ([name, value]) => [
    name,
    names.includes(name) && typeof value === "number" ? number(value) : value,
  ];
  return {
    ...table,
    head: table.head.map((row) => Object.fromEntries(Object.entries(row).map(cell))),
  };
}

function Scored({ result, form }) {
  const task = useDataset(result.dataset);
  const { model, version, precision, options } = result.provenance;
  const show = (table) => html`
    <${Card} title="Scored: ${sizeOf(table)}" aside="${model}@${version} · ${precision}">
      ${firstRows(rounded(table, result.columns), [options.text_column, ...result.columns])}
      ${links(
        link("Fit a regression to it", "regress", regressionOf(table, result.columns, options)),
        link("See or download it", "data", { dataset: table.id }),
      )}
    <//>
  `;
  return html`
    <${Notices} list=${result.notices} form=${form} />
    <${Result} task=${task} doing="Reading the table">${show}<//>
  `;
}

// Regress's choices for the usual model of reading times. A new column may have `_2` on its name.
function regressionOf({ id, columns }, added, { prefix, group_by, order_by }) {
  const named = (name) => added.find((one) => one.replace(/_\d+$/, "") === prefix + name);
  const texts = [group_by].flat();
  const own = columns.filter(({ name }) => !added.includes(name));
  const reader = usual(own, "reader");
  const measures = own.filter(
    (one) => isNumeric(one) && ![...texts, order_by, reader].includes(one.name),
  );
  const response = usual(measures, "time") ?? measures[0]?.name;
  if (!response) return { dataset: id };

  const varies = (name) => own.some((one) => one.name === name && one.distinct > 1);
  const groups = [...new Set([reader, ...texts])].filter(varies).map((group) => ({ group }));
  return { dataset: id, response, predictors: PREDICTORS.map(named).filter(Boolean), groups };
}
