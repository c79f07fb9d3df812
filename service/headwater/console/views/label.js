// Label: start a classifier from label names, or choose one; label the texts that it suggests.
// The address is `#label/MODEL/TEXTS/COLUMN`, with no model while a new one is being set up.

import { keepInAddress } from "../parts/address.js";
import { ApiError, json, modelPath } from "../parts/api.js";
import { finished, isUnfinished, listClassifiers, textColumn } from "../parts/classifiers.js";
import { field, frame, offer, select } from "../parts/controls.js";
import { DatasetMenu, nameOf } from "../parts/datasets.js";
import { card, table } from "../parts/display.js";
import { html } from "../parts/dom.js";
import { count, percent } from "../parts/numbers.js";
import { Snippets } from "../parts/snippets.js";
import { Stage } from "../parts/stage.js";
import { SHOWN_LABELS, labelList } from "./label-list.js";
import { LabelQueue } from "./label-queue.js";
import { retraining } from "./label-retraining.js";
import { OTHER_SOURCES, datasetSource, isTopic, otherSource } from "./label-sources.js";
import { startFields } from "./label-start.js";

const EXAMPLE = "inbox.csv";

export function label() {
  const stage = new Stage();
  const snippets = new Snippets();
  const model = select([], () => open({ name: model.value }));
  const texts = new DatasetMenu(EXAMPLE, () =>
    open({ name: chosen.name, source: texts.element.value }),
  );
  const column = select([], () => open({ ...chosen, column: column.value }));
  const columnField = field("Text column", column);
  const fields = startFields(() => dataset && snippets.show(startCall()));
  const startCall = () => fields.call(dataset.id, column.value);
  let chosen = { name: "" }; // {name, source, column}; what is left out gets its default
  let dataset; // undefined while one is being read, and for texts from elsewhere
  let starting = false;
  let queue;

  const remember = (name = chosen.name) =>
    keepInAddress("label", name, chosen.source, chosen.column);

  function open(choices) {
    chosen = choices;
    dataset = queue = undefined;
    starting = false;
    fields.element.hidden = fields.element.disabled = Boolean(chosen.name);
    remember();
    snippets.show();
    // Arrow keys change a menu's choice, so a menu in use keeps the focus.
    const next = () => document.activeElement.matches("select") || queue?.focus();
    const load = (signal) => (chosen.name ? loadModel(signal) : loadStart(signal));
    stage.run("Opening", load, { next });
  }

  async function listModels(signal) {
    const names = (await listClassifiers(signal)).map(({ id }) => id);
    offer(model, [["", "A new one, from label names"], ...names]).value = chosen.name;
  }

  // Fills the menus of texts and columns. `usual` is the text column that the model was trained on.
  async function loadTexts(others, usual, signal) {
    columnField.hidden = true;
    const found = await texts.list(chosen.source, signal, others);
    if (!found) {
      texts.element.selectedIndex = -1;
      throw new ApiError(`There is no data set “${chosen.source}”. Choose other texts.`, 404);
    }
    chosen.source = texts.element.value;
    if (!others.some(([value]) => value === chosen.source)) {
      dataset = await texts.read(signal);
      offer(column, dataset.columns.map(nameOf), chosen.column, usual, textColumn(dataset));
      chosen.column = column.value;
      columnField.hidden = false;
    }
    remember();
  }

  async function loadStart(signal) {
    chosen.source ||= EXAMPLE;
    await listModels(signal);
    await loadTexts([], undefined, signal);
    await fields.load(texts.example === EXAMPLE, signal);
    snippets.show(startCall());
    const shown = [column.value, (row) => String(row[column.value] ?? "–"), "words"];
    const about = [count(dataset.rows, "row"), texts.origin].filter(Boolean).join(" · ");
    return [
      card(nameOf(dataset), about, table("First rows", [shown], dataset.head.slice(0, 5))),
      html(
        "p.empty",
        "Name the labels and press Start. For texts of your own, drop a file on ",
        html("a", { href: "#data" }, "Data"),
        ".",
      ),
    ];
  }

  const showJob = ({ status, progress }) =>
    stage.say(
      status === "queued"
        ? "Waiting for a worker…"
        : `Making the first version: ${percent(progress?.fraction ?? 0, 0)}`,
    );

  function start() {
    if (chosen.name || !dataset || starting) return;
    const call = startCall();
    const { name } = call.body;
    const onJob = (job) => {
      remember(name); // so that a reload follows the job
      showJob(job);
    };
    const work = async (signal) => {
      starting = true;
      try {
        await fields.start(call, signal, onJob);
      } finally {
        starting = false;
        if (!signal.aborted) remember();
      }
    };
    stage.run("Starting", work, { next: () => open({ ...chosen, name }) });
  }

  async function loadModel(signal) {
    const { name } = chosen;
    const [{ data: jobs }] = await Promise.all([
      json({ path: "v1/jobs" }, signal),
      listModels(signal),
    ]);
    const running = jobs.find(
      (job) => job.name === name && job.kind === "classifier" && isUnfinished(job),
    );
    if (model.value !== name) {
      if (!running) throw new ApiError(`There is no classifier “${name}”. Choose one.`, 404);
      await finished(running, signal, showJob);
      return loadModel(signal);
    }
    const [detail, labels] = await Promise.all([
      json({ path: modelPath(name) }, signal),
      json({ path: `${modelPath(name)}/labels`, query: { limit: SHOWN_LABELS } }, signal),
    ]);
    const { record } = detail.versions.find(({ live }) => live);
    chosen.source ||= record.data?.dataset ?? "";
    const others = [...OTHER_SOURCES];
    if (isTopic(chosen.source)) others.push([chosen.source, "Traffic: a new topic"]);
    if (!chosen.source) others.push(["", "Choose…"]);
    await loadTexts(others, record.options?.text_column, signal);
    if (!chosen.source)
      return html("p.empty", `${name} has no data set. Choose the texts to label.`);
    const several = record.task === "multi_label";
    // A model that was made from names alone learns from the texts that are being labelled.
    const adopts = dataset && !record.data?.dataset;
    const body = adopts ? { dataset: dataset.id, text_column: column.value } : {};
    return cards({ detail, labels, running, body, several, signal });
  }

  function cards({ detail, labels, running, body, several, signal }) {
    const { name, source: from } = chosen;
    const source = dataset
      ? datasetSource(name, dataset.id, column.value)
      : otherSource(name, from);
    const onCall = (call) => signal.aborted || snippets.show(source.call, call);
    const onLive = () => own.refreshTexts();
    const { total } = labels;
    const training = retraining({ detail, total, running, body, several, signal, onCall, onLive });
    const onEdit = (one) => own.change(one);
    const list = labelList({ model: name, first: labels, onEdit, onDeleted: training.changed });

    function onChange(call, given = []) {
      if (signal.aborted) return;
      if (call) onCall(call);
      list.addClasses(given);
      list.reload();
      training.changed();
    }

    const whenEmpty =
      isTopic(from) &&
      html("a", { href: `#label/${name}/unfamiliar` }, "Label other unfamiliar texts");
    const { classes } = list;
    const own = new LabelQueue({
      model: name,
      source,
      several,
      signal,
      classes,
      onChange,
      whenEmpty,
    });
    queue = own;
    snippets.show(source.call);
    return [own.element, training.element, list.element];
  }

  const element = frame({
    title: "Label",
    lede: "Name the labels, then label only the texts that teach the model most.",
    controls: [field("Model", model), field("Texts", texts.element), columnField, fields.element],
    results: stage.element,
    snippets,
    submit: start,
  });

  function refresh(name, source, textsIn) {
    if (name !== undefined) open({ name, source, column: textsIn });
    else if (!starting) open(chosen);
  }
  return { element, refresh, keepsAddress: true };
}
