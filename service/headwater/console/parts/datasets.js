// Choosing among the stored data sets. An example is uploaded like any file, when first chosen.

import { json, send } from "./api.js";
import { offer, select } from "./controls.js";
import { count } from "./numbers.js";

const ORIGINS = {
  "houses.csv": "invented figures",
  "reviews.csv": "invented and model-labelled",
  "inbox.csv": "invented, without labels",
};
const EXAMPLES = Object.keys(ORIGINS);
const storedName = (example) => `example-${example}`;
const uploading = new Map(); // so that two views, or two quick choices, store an example once

export const isNumeric = ({ type }) => type === "number" || type === "integer";
export const nameOf = ({ name, id }) => name ?? id; // of a data set or a column

export class DatasetMenu {
  // An option's value is an example's file name, or else a data set's id.
  constructor(example, onchange) {
    this.element = select([[example, storedName(example)]], onchange);
  }

  // `others` are further [value, label] choices. Returns whether `wanted` is among them all.
  async list(wanted, signal, others = []) {
    const { data } = await json({ path: "v1/datasets" }, signal);
    const own = data.filter(({ name }) => !EXAMPLES.map(storedName).includes(name));
    const choices = [
      ...EXAMPLES.map((example) => [example, storedName(example)]),
      ...own.map((one) => [one.id, `${nameOf(one)} (${count(one.rows, "row")})`]),
      ...others,
    ];
    const name = data.find(({ id }) => id === wanted)?.name;
    const value = EXAMPLES.find((example) => storedName(example) === name) ?? wanted;
    return offer(this.element, choices, value, this.element.value).value === value;
  }

  // The chosen data set, with its columns' summaries and its first rows.
  async read(signal) {
    const { value } = this.element;
    const id = EXAMPLES.includes(value) ? await exampleId(value) : value;
    return json({ path: `v1/datasets/${id}` }, signal);
  }

  get example() {
    return EXAMPLES.find((example) => example === this.element.value);
  }

  get origin() {
    return ORIGINS[this.example];
  }
}

function exampleId(example) {
  if (!uploading.has(example)) {
    uploading.set(
      example,
      findOrUpload(example).finally(() => uploading.delete(example)),
    );
  }
  return uploading.get(example);
}

async function findOrUpload(example) {
  const name = storedName(example);
  const found = (await json({ path: "v1/datasets" })).data.find((one) => one.name === name);
  if (found) return found.id;
  const file = await (await send({ path: `console/examples/${example}` })).blob();
  return (await json({ path: "v1/datasets", query: { name }, file })).id;
}
