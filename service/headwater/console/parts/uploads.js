// Uploads, which go on while the user changes view. Each file has reading options of its own.

import { go, here } from "./address.js";
import { ApiError, datasetPath, jsonOnce, remove } from "./api.js";
import { Button } from "./controls.js";
import { listDatasets, nameOf, sizeOf } from "./datasets.js";
import { link } from "./display.js";
import { chooseFiles, forgetStaleFiles, isReadable, keepFile, keptFile } from "./files.js";
import { MoreOptions, makeForm } from "./forms.js";
import { hasRole } from "./identity.js";
import { Failure } from "./messages.js";
import { rememberFile, switchDataset, takesFile } from "./opening.js";
import { ask } from "./question.js";
import { storageChanged, useOnStorageChange } from "./tasks.js";
import { html, redraw, useEffect, useRef, useState } from "./ui.js";

const ROUTE = "POST /v1/datasets";
let uploads = []; // each {file, options, replaces?, busy, error?, dataset?}

export const uploadCall = (file, options) => ({
  path: "v1/datasets",
  query: options,
  file,
  python: ["dataset = client.upload", file.name],
  then: ["print(dataset.id, dataset.rows)"],
});

function update(upload, changes) {
  Object.assign(upload, changes);
  redraw();
}

function dismiss(...gone) {
  uploads = uploads.filter((one) => !gone.includes(one));
  redraw();
}

export const dismissUploads = () => dismiss(...uploads);

async function store(upload) {
  if (upload.busy) return;
  const { file, options, replaces } = upload;
  const { view } = here();
  update(upload, { busy: true });
  try {
    if (upload.isFolder || !(await isReadable(file))) {
      const message = upload.isFolder
        ? "This is a folder. Drop the files that are in it."
        : "This file cannot be read. It may have been moved or changed: drop it again.";
      throw new ApiError({ message });
    }
    const dataset = await jsonOnce(uploadCall(file, options));
    await keepFile(dataset, file);
    rememberFile(dataset.id);
    if (here().view === view) await show(dataset.id, upload);
    update(upload, { dataset, error: undefined });
    if (replaces) await deleteDataset(replaces);
    if (uploads.length === 1 && here().view === view) dismiss(upload);
  } catch (error) {
    update(upload, { error });
  }
  update(upload, { busy: false });
  storageChanged();
}

const show = (id, { isReadAgain }) =>
  isReadAgain || takesFile(here()) ? switchDataset(id) : go("data", { dataset: id });

export async function deleteDataset(id) {
  await remove(datasetPath(id));
  await forgetStaleFiles(listDatasets);
}

// `more` gives each file's further properties, by position.
export async function uploadFiles(files, more = []) {
  const added = files.map((file, at) => ({ file, options: { name: file.name }, ...more[at] }));
  uploads = [...uploads.filter(({ busy }) => busy), ...added];
  for (const upload of added) await store(upload);
}

export function uploadDropped({ items }) {
  const dropped = [...items].filter(({ kind }) => kind === "file");
  const folders = dropped.map((one) => ({ isFolder: one.webkitGetAsEntry()?.isDirectory }));
  return uploadFiles(
    dropped.map((one) => one.getAsFile()),
    folders,
  );
}

export function Uploads() {
  useOnStorageChange(hasRole("member") && (() => forgetStaleFiles(listDatasets)));
  return (
    uploads.length > 0 &&
    html`<section class="uploads" aria-label="Uploads">
    ${uploads.map((upload) => html`<${Upload} key=${upload} upload=${upload} />`)}
  </section>`
  );
}

function Upload({ upload }) {
  const { file, options, busy, error, dataset } = upload;
  const element = useRef();
  useEffect(() => void element.current.scrollIntoView({ block: "nearest" }), [error]);
  const set = (changes) => update(upload, { options: { ...options, ...changes } });
  const form = makeForm(ROUTE, { choices: options, set }, { omit: ["name"] });
  const stored = dataset && link(`Stored: ${sizeOf(dataset)}`, "data", { dataset: dataset.id });
  const again = () => store(upload);
  const mayRetry = error && !dataset && !upload.isFolder;
  return html`<div class="card" ref=${element} data-state=${busy || !(error || dataset) ? "loading" : "ready"}>
    <div class="titled">
      <strong>${file.name}</strong>
      <span role="status">${stored ?? (error && !busy ? "Not stored" : "Uploading…")}</span>
      ${!busy && html`<${Button} onPress=${() => dismiss(upload)}>Dismiss<//>`}
    </div>
    <${Failure} error=${error} form=${form} retry=${mayRetry && again} again="Read the file again" />
    ${
      mayRetry &&
      html`<${MoreOptions} form=${form} title="All reading options">
      <${Button} onPress=${again}>Read with these options<//>
    <//>`
    }
  </div>`;
}

// The form of a stored data set's reading options, with a button that reads its file again.
// A data set that a job made has no file, and so no form.
export function useReading(dataset) {
  const [draft, setDraft] = useState({});
  if (!dataset || dataset.provenance) return undefined;
  const choices = draft.id === dataset.id ? draft.choices : (dataset.read_options ?? {});
  const set = (changes) => setDraft({ id: dataset.id, choices: { ...choices, ...changes } });
  const form = makeForm(ROUTE, { choices, set }, { omit: ["name"], dataset });
  const onPress = () => readAgain(dataset, form.values);
  return { ...form, footer: html`<${Button} onPress=${onPress}>Read the file again<//>` };
}

async function readAgain(dataset, options) {
  const name = nameOf(dataset);
  let file = await keptFile(dataset);
  const question = `This browser does not have the file of ${name}. Choose it again.`;
  if (!file && (await ask(question, "Choose the file"))) [file] = await chooseFiles();
  if (!file) return;
  const answer = await ask(
    `Replace ${name} with ${file.name}, read with these options? Models that were made from it ` +
      "keep answering, but lose its texts.",
    "Keep both",
    "Replace",
  );
  const replaces = answer === "Replace" && dataset.id;
  if (answer) uploadFiles([file], [{ options: { name, ...options }, replaces, isReadAgain: true }]);
}
