// What the views that train, label and watch a classifier share.

import { Text } from "./controls.js";
import { html } from "./ui.js";

export const ABSTENTIONS = { unsure: "Too unsure to answer", off_topic: "Off topic" };

// What a version's score is of, by its report's `scored_rows`.
export const SCORED_ROWS = {
  all: "Scored on labelled texts that were held out of training.",
  ordinary: "Scored on held-out ordinary texts, without those that were suggested for being hard.",
  outside_base_sample: "Scored on held-out texts, without those on which the encoder was chosen.",
  suggested: "Scored on held-out suggested texts. They are not typical, so new texts may differ.",
};

export const namesOf = (labels) => labels.join(", ") || "no label";

export const trainCall = (body) => ({
  path: "v1/classifiers",
  body,
  python: ["job = client.train_classifier"],
  then: ['print(job.result["metrics"])'],
});

// The control for a request's `labels`: one a line, as `name` or `name: description`.
export function labelNames({ value = [], onValue }) {
  const pairs = Array.isArray(value) ? value.map((name) => [name]) : Object.entries(value);
  const text = pairs.map((pair) => pair.filter(Boolean).join(": ")).join("\n");
  return html`<${Text} label="Label names" rows="6" value=${text}
    hint="One a line, or “name: description”. With them, rows need no label."
    onValue=${(typed) => onValue(readLabels(typed))} />`;
}

function readLabels(text) {
  const pairs = text
    .split("\n")
    .filter((one) => one.trim())
    .map((one) => one.split(/: (.*)/, 2).map((part) => part.trim()));
  const names = pairs.map(([name]) => name);
  // A name that is given twice is sent twice, for the server to refuse.
  if (pairs.every(([, about]) => !about) || new Set(names).size < names.length) {
    return names.length ? names : undefined;
  }
  return Object.fromEntries(pairs.map(([name, about]) => [name, about || null]));
}
