// Data: upload a file; see how it was read, its columns and their distributions.

import { go } from "../parts/address.js";
import { datasetPath, download, json } from "../parts/api.js";
import { Button, Fold, Text } from "../parts/controls.js";
import {
  DatasetMenu,
  exampleNote,
  exampleOf,
  firstRows,
  nameOf,
  sizeOf,
  uploadedAt,
  useDataset,
  useDatasets,
} from "../parts/datasets.js";
import { Card, empty, link, links, table } from "../parts/display.js";
import { chooseFiles } from "../parts/files.js";
import { MoreOptions } from "../parts/forms.js";
import { Frame } from "../parts/frame.js";
import { ActionFailure, Notices } from "../parts/messages.js";
import { rememberFile } from "../parts/opening.js";
import { ask } from "../parts/question.js";
import { Result } from "../parts/result.js";
import { storageChanged, useAction } from "../parts/tasks.js";
import { html, useEffect } from "../parts/ui.js";
import { deleteDataset, uploadCall, uploadFiles, useReading } from "../parts/uploads.js";
import { Distribution, columnTable, plotOf } from "./data-columns.js";
import { holdsSpans } from "./train-tagger.js";

export const view = { title: "Data", component: Data, start: { dataset: "houses.csv" } };

function Data({ choices, set }) {
  const task = useDataset(choices.dataset, set);
  const dataset = task.data;
  const reading = useReading(dataset);
  const plot = dataset && plotOf(dataset, { choices, set });
  const stored = useDatasets();
  useEffect(() => {
    if (dataset) rememberFile(exampleOf(dataset) ? null : dataset.id);
  }, [dataset?.id]);

  const choose = (id) => go("data", { dataset: id });
  const controls = html`
    <${Button} class="drop" onPress=${async () => uploadFiles(await chooseFiles(true))}>
      <strong>Drop files, or choose them</strong>
      <small>CSV, TSV, JSON, Parquet, xlsx, CoNLL or text</small>
    <//>
    <${DatasetMenu} examples value=${choices.dataset} onValue=${choose} />
    ${reading && html`<${MoreOptions} form=${reading} title="How this file is read">${reading.footer}<//>`}
  `;
  const show = (one) => html`
    ${exampleNote(one)}
    <${Notices} list=${one.notices} form=${reading} />
    <${Summary} key=${one.id} dataset=${one} set=${set} onDeleted=${() => choose(null)} />
    ${plot && html`<${Distribution} ...${plot} />`}
    <${Card} title="First rows">${firstRows(one)}<//>
  `;
  return html`<${Frame} title="Data" lede="Drop a table to see how it was read and what is in it."
    controls=${controls} calls=${[dataset && callThatMade(dataset), plot?.call]}>
    ${
      choices.dataset
        ? html`<${Result} task=${task} doing="Reading">${show}<//>`
        : empty("Drop a file, or choose a data set.")
    }
    ${stored?.length > 0 && html`<${Card} title="All data sets">${datasetTable(stored)}<//>`}
  <//>`;
}

// The options of an upload by release 0.1.x are not known, so that one has no call.
const callThatMade = ({ read_options: options, ...dataset }) =>
  options && uploadCall({ name: exampleOf(dataset) ?? options.name ?? nameOf(dataset) }, options);

function Summary({ dataset, set, onDeleted }) {
  const { id } = dataset;
  const path = datasetPath(id);
  const action = useAction();

  async function rename(name) {
    await json({ path, method: "PATCH", body: { name } });
    storageChanged();
  }

  async function erase() {
    const question =
      `Delete ${nameOf(dataset)}? Models that were made from it keep answering, but lose its ` +
      "texts, and cannot be retrained on it.";
    if (!(await ask(question, "Delete the data set"))) return;
    await deleteDataset(id);
    rememberFile(null);
    onDeleted();
    storageChanged();
  }

  const save = () =>
    download({ path: `${path}/download` }, `${nameOf(dataset).replace(/\.\w+$/, "")}.csv`);
  return html`<${Card} title=${nameOf(dataset)} aside="${sizeOf(dataset)} · ${dataset.format}">
    ${columnTable(dataset, (column) => set({ column, plot: undefined }))}
    ${links(
      link("Fit a regression to it", "regress", { dataset: id }),
      link(`Train a ${holdsSpans(dataset) ? "tagger" : "classifier"} on it`, "train", {
        dataset: id,
      }),
      link("Label its texts", "label", { dataset: id }),
      link("Add its surprisal", "surprisal", { dataset: id }),
    )}
    <${Fold} title="Rename, download or delete">
      <${Text} label="Name" value=${nameOf(dataset)} onValue=${(name) => action.run(() => rename(name))} />
      <div class="actions">
        <${Button} onPress=${() => action.run(save)}>Download as CSV<//>
        <${Button} onPress=${() => action.run(erase)}>Delete<//>
      </div>
    <//>
    <${ActionFailure} action=${action} />
  <//>`;
}

function datasetTable(stored) {
  const how = ({ read_options: options, provenance, format }) => {
    const given = Object.entries(options ?? {}).filter(([name]) => name !== "name");
    const parts = [format, ...given.map(([name, value]) => `${name}: ${value}`)];
    return provenance ? `From ${provenance.model ?? "a job"}` : parts.join(" · ");
  };
  const columns = [
    ["Name", (one) => link(nameOf(one), "data", { dataset: one.id }), "words"],
    ["Size", sizeOf, "quiet"],
    ["Stored", uploadedAt, "quiet"],
    ["Read as", how, "words"],
  ];
  return table("All data sets", columns, stored, { stacks: true });
}
