// What a view opens with when its address names no choice: what was last chosen in it, in this tab,
// with the file that has been uploaded or chosen in Data since then.

import { go, here, subjectOf } from "./address.js";
import { DatasetMenu, movedTo } from "./datasets.js";
import { html } from "./ui.js";

const read = (name) => JSON.parse(sessionStorage.getItem(`headwater-${name}`));
const write = (name, value) => sessionStorage.setItem(`headwater-${name}`, JSON.stringify(value));

export const remember = (view, choices) => write(`view-${view}`, { choices, at: Date.now() });
export const rememberFile = (id) => write("file", id && { id, at: Date.now() });

// Drops all that this tab has kept of the user's choices and requests, but not the API key.
export function forgetChoices() {
  for (const name of Object.keys(sessionStorage)) {
    if (/^headwater-(view-|file|unanswered)/.test(name)) sessionStorage.removeItem(name);
  }
}

// A view takes a file if it has a data set and is not about a model: Label keeps its model's texts.
export const takesFile = ({ view, choices }) =>
  "dataset" in choices && (!choices.model || subjectOf(view) === "dataset");

export async function openingChoices(view, start) {
  const { choices, at } = read(`view-${view}`) ?? { choices: start, at: 0 };
  const file = read("file");
  return file?.at > at && takesFile({ view, choices }) ? movedTo(choices, file.id) : choices;
}

// Gives the open view another data set.
export async function switchDataset(id) {
  const { view, choices } = here();
  const moved = await movedTo(choices, id);
  if (here().view === view) go(view, moved);
}

// The menu of a view's own data set.
export const mainDatasetMenu = ({ value }) =>
  html`<${DatasetMenu} examples value=${value} onValue=${switchDataset} />`;
