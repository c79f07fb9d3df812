// Choosing among the stored data sets. An example is uploaded like any file, when it is first chosen.

import { blob, datasetPath, json, jsonOnce } from "./api.js";
import { Menu } from "./controls.js";
import { Card, clipped, table } from "./display.js";
import { count, time } from "./numbers.js";
import { storageChanged, useStored, useTask } from "./tasks.js";
import { html } from "./ui.js";

const EXAMPLES = new Map([
  ["houses.csv", "invented figures"],
  ["reviews.csv", "invented and model-labelled reviews"],
  ["inbox.csv", "invented tickets without labels"],
  ["reading.csv", "simulated reading times"],
]);
const storedName = (example) => `example-${example}`;
const LIST = { path: "v1/datasets" };

export const isNumeric = ({ type }) => type === "number" || type === "integer";
export const nameOf = ({ name, id }) => name ?? id; // of a data set or a column
export const exampleOf = (dataset) =>
  [...EXAMPLES.keys()].find((one) => storedName(one) === dataset?.name);
export const uploadedAt = ({ created }) => time(Date.parse(created) / 1000);
export const sizeOf = ({ rows, columns }) =>
  `${count(rows, "row")} · ${count(columns.length, "column")}`;

export const listDatasets = async (signal) => (await json(LIST, signal)).data;
export const useDatasets = () => useStored(LIST).data?.data;

// `others` are further [value, text] choices. With `examples`, those that are not stored yet are
// offered too, by their file names.
export function DatasetMenu({ label = "Data set", others = [], examples, ...props }) {
  const stored = useDatasets() ?? [];
  const title = (one) => {
    const isShared = stored.some((other) => other !== one && other.name === one.name);
    const more = isShared ? `, ${uploadedAt(one)}, …${one.id.slice(-4)}` : "";
    return `${nameOf(one)} (${count(one.rows, "row")}${more})`;
  };
  const absent = [...EXAMPLES.keys()].filter((one) => !stored.map(exampleOf).includes(one));
  const choices = [
    ...stored.map((one) => [one.id, title(one)]),
    ...(examples ? absent.map((one) => [one, storedName(one)]) : []),
    ...others,
  ];
  return html`<${Menu} label=${label} ...${props} choices=${choices} />`;
}

// The task that reads a data set, with its columns' summaries and its first rows. If `id` is an
// example's file name, the example is stored first, and its id takes that place in the address.
export function useDataset(id, set) {
  const isExample = EXAMPLES.has(id);
  async function adopt(signal) {
    const dataset = await storeExample(id);
    if (!signal.aborted) set({ dataset }, true);
  }
  const storing = useTask(isExample && adopt, id);
  const reading = useStored(id && !isExample && { path: datasetPath(id) });
  return isExample ? storing : reading;
}

async function storeExample(example) {
  const found = (await listDatasets()).find((one) => exampleOf(one) === example);
  if (found) return found.id;
  const file = await blob({ path: `console/examples/${example}` });
  const { id } = await jsonOnce({ ...LIST, query: { name: storedName(example) }, file });
  storageChanged();
  return id;
}

// A view's choices for another data set. Those that name a column which it lacks are dropped.
export async function movedTo(choices, id) {
  const stored = await listDatasets().catch(() => []); // the view reports the failure
  const columnsOf = (wanted) => stored.find((one) => one.id === wanted)?.columns.map(nameOf) ?? [];
  const kept = new Set(columnsOf(id));
  const gone = columnsOf(choices.dataset).filter((name) => !kept.has(name));
  const namesGone = (value) =>
    value && typeof value === "object"
      ? Object.values(value).some(namesGone)
      : gone.includes(value);
  const stays = ([name, value]) =>
    name === "formula"
      ? !gone.some((column) => value.includes(column))
      : name === "name" || !namesGone(value);
  return { ...Object.fromEntries(Object.entries(choices).filter(stays)), dataset: id };
}

// The column that is likeliest to hold the texts: the one with most words in its first rows.
export function textColumn({ columns, head }) {
  const words = ({ name }) =>
    head
      .map((row) => row[name] ?? "")
      .join(" ")
      .split(/\s+/).length;
  const length = ({ name }) => head.map((row) => row[name] ?? "").join("").length;
  const texts = columns.filter(({ type }) => type === "text");
  const [wordiest] = texts.toSorted((a, b) => words(b) - words(a) || length(b) - length(a));
  return (columns.find(({ name }) => name === "text") ?? wordiest ?? columns[0]).name;
}

export function exampleNote(dataset) {
  const origin = EXAMPLES.get(exampleOf(dataset));
  const text = `This is an example, of ${origin}. To use a file of your own, drop it on this page.`;
  return origin && html`<p class="note">${text}</p>`;
}

export function firstRows({ columns, head }, names = columns.map(nameOf), most = head.length) {
  const shown = columns
    .filter(({ name }) => names.includes(name))
    .map((one) => [one.name, (row) => clipped(row[one.name]), isNumeric(one) ? "number" : "words"]);
  return shown.length > 0 && table("First rows", shown, head.slice(0, most));
}

// A few rows of the columns that a view will use.
export const preview = (dataset, names) => [
  exampleNote(dataset),
  html`<${Card} title=${nameOf(dataset)} aside=${sizeOf(dataset)}>
    ${firstRows(dataset, names, 3)}
  <//>`,
];
