// Where the texts to label come from. A source has its `call`, and `read(signal, onJob)`, which
// gives the next few as {texts, remaining, notices}. Each text has `text`, `text_pair`, `probs`,
// `why`, and `guess`, the labels that Enter gives it. One that `isFixed` gives them all at once.

import { json, modelPath } from "../parts/api.js";
import { link } from "../parts/display.js";
import { resultOf } from "../parts/jobs.js";

const LISTED = 1000; // the most that one page holds
const REASONS = {
  uncertain: "The model is unsure of this one",
  coverage: "It may show a label that has few examples",
  random: "Drawn at random, to measure accuracy",
  unfamiliar: "It is unlike the training texts",
  mislabeled: "Its label may be wrong",
};

// Beside the data sets. A drift topic, `topic-PREDICTION_ID`, is offered only by a link from Watch.
export const OTHER_SOURCES = new Map([
  ["mislabeled", "Labels that may be wrong"],
  ["traffic", "Traffic: the most useful"],
  ["unfamiliar", "Traffic: unfamiliar texts"],
  ["abstained", "Traffic: abstentions"],
  ["disagreements", "Traffic: shadow disagreements"],
]);
export const isTopic = (source) => source?.startsWith("topic-");
export const keyOf = ({ text, text_pair: pair }) => JSON.stringify([text, pair ?? null]);

// Names this tab, so that two people who label at once are offered different texts.
export function labeller() {
  const fresh = `console-${crypto.getRandomValues(new Uint32Array(1))[0].toString(36)}`;
  if (!sessionStorage.getItem("headwater-labeller")) {
    sessionStorage.setItem("headwater-labeller", fresh);
  }
  return sessionStorage.getItem("headwater-labeller");
}

// Without a `source`, the texts are suggested from the data set in `fields`.
export function sourceOf(model, source, fields) {
  if (!source) return suggested(model, fields);
  if (source === "traffic" || source === "mislabeled") {
    return suggested(model, { ...fields, [source]: true });
  }
  const path = `${modelPath(model)}/traffic`;
  if (isTopic(source)) {
    const call = { path, python: ["traffic = client.traffic", model] };
    const whenEmpty = link("Label other unfamiliar texts", "label", {
      model,
      source: "unfamiliar",
    });
    return {
      ...listed(model, call, "From a new topic", (one) => topicTexts(one, source)),
      whenEmpty,
    };
  }
  if (source === "disagreements") {
    const python = ["texts = client.disagreements", model];
    const call = { path: `${path}/disagreements`, query: { limit: LISTED }, python };
    const texts = ({ data }) => data.map((one) => ({ ...one, ...one.served }));
    return listed(model, call, "The shadow version disagreed", texts);
  }
  const python = ["texts = client.kept_texts", model];
  const call = { path: `${path}/texts`, query: { only: source, limit: LISTED }, python };
  return listed(model, call, REASONS[source] ?? "The model abstained", ({ data }) => data);
}

function suggested(model, fields) {
  const call = {
    path: `${modelPath(model)}/suggestions`,
    body: { ...fields, labeller: labeller() },
    python: ["reply = client.suggestions", model],
    then: ["print(reply.to_polars())"],
  };

  async function read(signal, onJob) {
    const reply = await json(call, signal);
    if (!reply.results) {
      await resultOf(reply, signal, onJob); // a large pool is embedded by a job first
      return read(signal, onJob);
    }
    const texts = reply.results.map((one) => ({
      ...one,
      guess: one.given ?? one.labels ?? [one.label],
      why: REASONS[one.reason],
      several: "labels" in one,
      replaceable: one.reason !== "random", // a newer version may choose a better text
    }));
    return { texts, remaining: reply.remaining, notices: reply.notices };
  }
  return { call, read };
}

// A fixed list, without repeats and without the texts that were lately labelled.
function listed(model, call, why, textsOf) {
  async function read(signal) {
    const labels = { path: `${modelPath(model)}/labels`, query: { limit: LISTED } };
    const [reply, { data }] = await Promise.all([json(call, signal), json(labels, signal)]);
    const fresh = new Map(textsOf(reply).map((one) => [keyOf(one), one]));
    for (const one of data) fresh.delete(keyOf(one));
    const texts = [...fresh.values()]
      .filter(({ text }) => text?.trim())
      .map(({ text, text_pair, labels }) => ({ text, text_pair, probs: {}, guess: labels, why }));
    return { texts, remaining: texts.length, notices: [] };
  }
  return { call, read, isFixed: true };
}

// A new topic probably has no label yet, so none is offered as a guess.
function topicTexts({ drift }, source) {
  const topic = drift.topics.find((one) =>
    one.prediction_ids.some((id) => source === `topic-${id}`),
  );
  return (topic?.examples ?? []).map((text) => ({ text, labels: [] }));
}
