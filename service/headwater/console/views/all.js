// The views, in the order of their tabs. A component gets `choices`, from the address, and `set`.
// A view with `start` opens with those choices, and later with the last ones made in it.
// Its tab is shown to keys of at least its `role`, which is "member" unless given.
// Views with the same `tab` share that tab.

import { hasRole } from "../parts/identity.js";
import * as attention from "./attention.js";
import * as classify from "./classify.js";
import * as data from "./data.js";
import * as erase from "./erase.js";
import * as history from "./history.js";
import * as jobs from "./jobs.js";
import * as keys from "./keys.js";
import * as label from "./label.js";
import * as language from "./language.js";
import * as models from "./models.js";
import * as pairs from "./pairs.js";
import * as regress from "./regress.js";
import * as rerank from "./rerank.js";
import * as surprisal from "./surprisal.js";
import * as tag from "./tag.js";
import * as train from "./train.js";
import * as watch from "./watch.js";
import * as words from "./words.js";

const modules = {
  data,
  regress,
  train,
  label,
  classify,
  tag,
  rerank,
  watch,
  language,
  words,
  surprisal,
  pairs,
  attention,
  models,
  jobs,
  keys,
  history,
  erase,
};

export const VIEWS = new Map(Object.entries(modules).map(([name, { view }]) => [name, view]));

// The kinds of model that a view calls.
const CALLS = {
  classify: ["classifier"],
  tag: ["tagger"],
  rerank: ["classifier"],
  language: ["causal_lm"],
  words: ["masked_lm", "causal_lm", "encoder"],
  attention: ["causal_lm", "masked_lm", "encoder", "classifier", "tagger"],
};

// The views for this key. If it may call only some `models`, a view needs one of them, and starts
// with it. The kind of a model that has never been loaded may not be known.
export function viewsFor(models) {
  const usable = ([name, view]) => {
    if (!hasRole(view.role ?? "member")) return [];
    if (!models || !CALLS[name]) return [[name, view]];
    const model =
      models.find(({ kind }) => CALLS[name].includes(kind)) ?? models.find(({ kind }) => !kind);
    return model ? [[name, { ...view, start: { ...view.start, model: model.id } }]] : [];
  };
  return new Map([...VIEWS].flatMap(usable));
}
