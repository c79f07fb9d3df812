// The texts that wait for a label, and what the user decides. The next text appears only once the
// server has stored the decision, so a failed call loses nothing.

import { json, jsonOnce, modelPath } from "../parts/api.js";
import { namesOf } from "../parts/classifiers.js";
import { useAction, useTask } from "../parts/tasks.js";
import { useEffect, useState } from "../parts/ui.js";
import { keyOf, labeller } from "./label-sources.js";

// Milliseconds for which a new text takes no decision. Nobody reads it that fast: a key that comes
// sooner was pressed twice.
const DOUBLE_PRESS = 300;

const START = {
  texts: [], // the first is on show
  done: [], // each {item, call}: the call that takes the decision back
  remaining: 0,
  notices: [],
  outcome: "Nothing done yet.",
  batch: 0, // counts the times that the texts ran out
  turn: 0, // counts the times that a text was shown
};

const textOf = ({ text, text_pair: pair }) => ({ text, text_pair: pair ?? undefined });
const counts = (item) => Number(!item.isExtra); // a text whose label is being changed is extra

// `live` is the live version's number. `onEdit(call)` follows a label or its undoing.
export function useQueue({ model, source, classes, live, onEdit }) {
  const [state, setState] = useState(START);
  const [readyTurn, setReadyTurn] = useState(0);
  const [embedding, setEmbedding] = useState();
  const deciding = useAction();
  const [item] = state.texts;
  const show = (change) => setState((now) => ({ ...now, ...change(now), turn: now.turn + 1 }));

  async function fetchTexts(signal) {
    const batch = await source.read(signal, setEmbedding);
    signal.throwIfAborted();
    setEmbedding(undefined);
    show(({ texts }) => ({ ...batch, texts: [...texts, ...batch.texts] }));
    return true;
  }
  const task = useTask(fetchTexts, state.batch);

  useEffect(() => {
    const timer = setTimeout(() => setReadyTurn(state.turn), DOUBLE_PRESS);
    return () => clearTimeout(timer);
  }, [state.turn]);

  // Drops the waiting texts that an older version chose.
  useEffect(() => {
    setState((now) => ({ ...now, texts: now.texts.filter((one, at) => !at || !one.replaceable) }));
  }, [live]);

  const isReady = readyTurn === state.turn && !task.loading && !deciding.busy;
  const decide = (work) => isReady && deciding.run(work);

  const advance = (undo, outcome) =>
    show(({ texts, done, remaining, batch }) => ({
      texts: texts.filter((one) => one !== item),
      done: undo ? [...done, { item, call: undo }] : done,
      remaining: remaining - counts(item),
      outcome: `${outcome}: ${item.text}`,
      batch: batch + Number(texts.length === 1 && !source.isFixed),
    }));

  const before = (texts, first) => [
    { ...first, replaceable: false },
    ...texts.filter((one) => keyOf(one) !== keyOf(first)),
  ];

  async function label(labels, several) {
    const added = labels.filter((one) => !classes.includes(one));
    const items = [{ ...textOf(item), ...(several ? { labels } : { label: labels[0] }) }];
    const body = { items, new_labels: added.length ? added : undefined, labeller: labeller() };
    const call = { path: `${modelPath(model)}/labels`, body, python: ["client.add_labels", model] };
    const { ids } = await jsonOnce(call);
    onEdit(call);
    advance({ path: `${call.path}/${ids[0]}/undo`, method: "POST" }, `Labelled ${namesOf(labels)}`);
  }

  async function skip() {
    if (item.isExtra) return advance(null, "Unchanged");
    const path = `${modelPath(model)}/skips`;
    const call = (skipped) => ({ path, body: { items: [textOf(item)], skipped } });
    await json(call(true));
    advance(call(false), "Skipped");
  }

  async function undo() {
    const last = state.done.at(-1);
    await json(last.call).catch((error) => {
      if (error.code !== "label_not_found") throw error; // otherwise it is already gone
    });
    if (!last.call.body) onEdit();
    show(({ texts, done, remaining }) => ({
      texts: before(texts, last.item),
      done: done.slice(0, -1),
      remaining: remaining + counts(last.item),
      outcome: `Undone: ${last.item.text}`,
    }));
  }

  // Shows a text that already has a label, to change it.
  function change({ text, text_pair, label, labels }) {
    const given = labels ?? [label];
    const extra = { text, text_pair, probs: {}, guess: given, given, why: "Change its label" };
    if (!deciding.busy)
      show(({ texts }) => ({ texts: before(texts, { ...extra, isExtra: true }) }));
  }

  return {
    ...state,
    item,
    task,
    deciding,
    embedding,
    isReady,
    change,
    label: (labels, several) => item && decide(() => label(labels, several)),
    skip: () => item && decide(skip),
    undo: () => state.done.length > 0 && decide(undo),
  };
}
