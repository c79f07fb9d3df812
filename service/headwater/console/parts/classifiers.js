// What the views that train, label and watch a classifier share.

import { ApiError, json, newIdempotencyKey, pause } from "./api.js";
import { field, textArea } from "./controls.js";
import { html } from "./dom.js";

export const BASES = ["encoder", "masked_lm", "causal_lm", "classifier"];
export const ABSTENTIONS = { unsure: "Too unsure to answer", off_topic: "Off topic" };

// What a version's score is of, by its report's `scored_rows`.
export const SCORED_ROWS = {
  all: "Scored on labelled texts that were held out of training.",
  ordinary: "Scored on held-out ordinary texts, without those that were suggested for being hard.",
  suggested: "Scored on held-out suggested texts. They are not typical, so new texts may differ.",
};

export const isUnfinished = ({ status }) => status === "queued" || status === "running";

export async function listClassifiers(signal) {
  const { data } = await json({ path: "v1/models" }, signal);
  return data.filter(({ kind }) => kind === "classifier");
}

// A field with one label a line, as `name` or `name: description`. `read` gives a request's `labels`.
export function labelNamesField(hint, onchange) {
  const control = textArea("", validate, 6);
  const pairs = () =>
    control.value
      .split("\n")
      .filter((one) => one.trim())
      .map((one) => one.split(/: (.*)/, 2).map((part) => part.trim()));
  const names = () => pairs().map(([name]) => name);

  function validate() {
    const twice = names().find((name, at, all) => all.indexOf(name) < at);
    control.setCustomValidity(twice ? `The label “${twice}” is named twice.` : "");
    onchange();
  }

  function read() {
    if (!pairs().some(([, description]) => description)) return names()[0] && names();
    return Object.fromEntries(pairs().map(([name, description]) => [name, description || null]));
  }

  const element = field("Label names", control, `One a line, or “name: description”. ${hint}`);
  return { element, control, read };
}

export const nameInput = (attributes) =>
  html("input", {
    required: true,
    pattern: "[\\w.\\-]{1,64}",
    title: "Letters, digits, full stops, hyphens and underscores",
    ...attributes,
  });

// The name of the column that is likeliest to hold the texts.
export function textColumn({ columns }) {
  const texts = columns.filter(({ type }) => type === "text");
  const byVariety = texts.toSorted((a, b) => a.distinct - b.distinct);
  return (columns.find(({ name }) => name === "text") ?? byVariety.at(-1) ?? columns[0]).name;
}

// A text or a pair, in its own direction of writing.
export const passage = ({ text, text_pair: pair }) =>
  text == null
    ? html("small", "Not kept")
    : [text, pair].map((one) => one != null && html("p.passage", { dir: "auto" }, one));

// Resolves to the job once it has succeeded. `onProgress` gets it after each poll.
export async function finished(job, signal, onProgress) {
  for (let wait = 150; isUnfinished(job); wait = Math.min(1.3 * wait, 1000)) {
    onProgress?.(job);
    await pause(wait, signal);
    job = await json({ path: `v1/jobs/${job.id}` }, signal);
  }
  if (job.status === "succeeded") return job;
  throw new ApiError(job.error?.message ?? "The job was cancelled.", 422);
}

// Starts jobs so that trying again never starts a second one: until the server has given the job's
// outcome or a refusal, the same call is sent with the same Idempotency-Key.
export class JobStarter {
  #sent;
  #key;

  isRepeat(call) {
    return JSON.stringify(call) === this.#sent;
  }

  async run(call, signal, onProgress) {
    if (!this.isRepeat(call)) this.#key = newIdempotencyKey();
    this.#sent = JSON.stringify(call);
    try {
      const started = await json({ ...call, idempotencyKey: this.#key }, signal);
      const job = await finished(started, signal, onProgress);
      this.#sent = undefined;
      return job;
    } catch (error) {
      if (error.status >= 400 && error.status < 500) this.#sent = undefined;
      throw error;
    }
  }
}
