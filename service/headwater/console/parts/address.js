// The page's address holds all that the user chose: `#train/ds_12?name=tickets&epochs=3`.
// A value is JSON, except for a string that could not be mistaken for JSON.

import { redraw } from "./ui.js";

// The choice that follows the view's name. In any other view it is `model`.
const SUBJECTS = {
  data: "dataset",
  regress: "dataset",
  train: "dataset",
  surprisal: "dataset",
  pairs: "dataset",
  jobs: "job",
  keys: "id",
  erase: "job",
};
export const subjectOf = (view) => (Object.hasOwn(SUBJECTS, view) ? SUBJECTS[view] : "model");

export function decode(text) {
  try {
    return JSON.parse(text);
  } catch {
    return text;
  }
}

export const encode = (value) =>
  typeof value === "string" && decode(value) === value ? value : JSON.stringify(value);

export function address(view, choices = {}) {
  const given = Object.entries(choices).filter(([, value]) => value !== undefined);
  const subject = given.find(([name, value]) => name === subjectOf(view) && value);
  const rest = given.filter((one) => one !== subject).map(([name, one]) => [name, encode(one)]);
  const path = subject ? `${view}/${encodeURIComponent(subject[1]).replace("%40", "@")}` : view;
  return `#${path}${rest.length ? `?${new URLSearchParams(rest)}` : ""}`;
}

function parse(hash) {
  const [, view, subject, query] = hash.match(/^#?([^/?]*)\/?([^?]*)\??(.*)$/s);
  const pairs = [...new URLSearchParams(query)].map(([name, text]) => [name, decode(text)]);
  // URLSearchParams leaves a malformed escape as it stands, where decodeURIComponent would throw.
  if (subject) pairs.unshift([subjectOf(view), new URLSearchParams(`s=${subject}`).get("s")]);
  return { view, choices: Object.fromEntries(pairs) };
}

let hash = location.hash;
let current = parse(hash);
let rewriting;

export const here = () => current;

// With `replace`, Back skips the address that is left.
export function go(view, choices, replace = false) {
  const before = hash;
  hash = address(view, choices);
  current = parse(hash);
  redraw();
  // Browsers refuse or ignore very frequent changes, as from a held key, so the last is repeated.
  clearTimeout(rewriting);
  rewriting = setTimeout(() => history.replaceState(null, "", hash), 1000);
  history[replace || hash === before ? "replaceState" : "pushState"](null, "", hash);
}

// The function with which a view changes some of its choices; undefined removes one. It does
// nothing once the user has left the view, as when a reply comes late.
export const setterFor = (view) => (changes, replace) =>
  current.view === view && go(view, { ...current.choices, ...changes }, replace);

addEventListener("hashchange", () => {
  clearTimeout(rewriting);
  hash = location.hash;
  current = parse(hash);
  redraw();
});
