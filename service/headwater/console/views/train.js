// Train: start a job, watch its loss, cancel; read the report; promote or roll back.

import { json, newIdempotencyKey } from "../parts/api.js";
import {
  BASES,
  isUnfinished,
  labelNamesField,
  nameInput,
  textColumn,
} from "../parts/classifiers.js";
import { field, frame, more, offer, offerModels, select } from "../parts/controls.js";
import { DatasetMenu, nameOf } from "../parts/datasets.js";
import { card, table } from "../parts/display.js";
import { html, replace } from "../parts/dom.js";
import { count } from "../parts/numbers.js";
import { Snippets, pythonCall } from "../parts/snippets.js";
import { Stage } from "../parts/stage.js";
import { watchJob } from "./train-job.js";
import { safeguardControls } from "./train-safeguards.js";
import { versionsPanel } from "./train-versions.js";

const METHODS = [
  ["auto", "Automatic: the better of two"],
  ["head", "Head only: quickest"],
  ["finetune", "Fine-tune the encoder"],
  ["mlp", "Baseline: MLP"],
  ["cnn", "Baseline: CNN"],
];
const PROMOTIONS = [
  ["if_better", "If it is better"],
  ["always", "Always"],
  ["never", "Never"],
];

export function train() {
  const setup = new Stage();
  const jobs = new Stage();
  const snippets = new Snippets();
  const versions = versionsPanel((call) => dataset && snippets.show(trainCall(), call));
  const datasets = new DatasetMenu("reviews.csv", () => refresh());
  const changed = () => dataset && snippets.show(trainCall());
  const text = select([], showColumns);
  const label = select([], showColumns);
  const names = html("datalist", { id: "classifiers" });
  const name = nameInput({
    value: "reviews",
    list: names.id,
    onchange: () => {
      changed();
      versions.show(name.value);
    },
  });
  const method = select(METHODS, changed);
  const base = select(["minilm"], changed);
  const epochs = html("input", {
    type: "number",
    min: 0,
    step: "any",
    placeholder: "Automatic",
    onchange: changed,
  });
  const promote = select(PROMOTIONS, changed);
  const labelNames = labelNamesField("With them, rows need no label.", changed);
  const labelNamesFold = more("Start from label names", labelNames.element);
  const safeguards = safeguardControls(changed);
  const start = html("button.primary", "Train");
  let dataset; // undefined while one is being read
  let offered; // the id of the data set whose columns the menus hold
  let busy = false;

  function trainCall() {
    const body = {
      name: name.value,
      dataset: dataset.id,
      text_column: text.value,
      label_column: label.value || null,
      labels: labelNames.read(),
      base: base.value,
      method: method.value,
      epochs: epochs.value ? epochs.valueAsNumber : undefined,
      promote: promote.value === "if_better" ? undefined : promote.value,
      ...safeguards.read(),
    };
    const python = [pythonCall("job = client.train_classifier", body), "print(job.result)"];
    return { path: "v1/classifiers", body, python };
  }

  // `aria-disabled`, because a disabled button would drop the keyboard's focus.
  function setBusy(value) {
    busy = value;
    start.ariaDisabled = value;
  }

  function follow(getJob) {
    const ended = (job) => {
      setBusy(false);
      // Even a cancelled job may have published its first, quick version.
      if (job) versions.show(job.name, job.result?.version);
    };
    jobs.run("Starting", async (signal) => {
      setBusy(true);
      try {
        return watchJob(await getJob(), signal, ended);
      } catch (error) {
        setBusy(false);
        throw error;
      }
    });
  }

  function submit() {
    if (!dataset || busy) return;
    const call = { ...trainCall(), idempotencyKey: newIdempotencyKey() };
    follow(() => json(call)); // Try again sends the same key, so it makes no second job
  }

  function offerColumns() {
    const { columns } = dataset;
    offered = dataset.id;
    const all = columns.map(nameOf);
    const byVariety = columns.toSorted((a, b) => a.distinct - b.distinct);
    offer(text, all, textColumn(dataset));
    const likeliest = byVariety.find((one) => one.distinct > 1 && one.name !== text.value);
    offer(label, [["", "None"], ...all], "label", likeliest?.name);
  }

  function showColumns() {
    labelNames.control.required = !label.value;
    labelNamesFold.open ||= !label.value;
    if (dataset) setup.show(preview(dataset, datasets.origin, text.value, label.value));
    changed();
  }

  function refresh(wanted) {
    dataset = undefined;
    let running;
    const load = async (signal) => {
      const [{ data: models }, { data: recent }] = await Promise.all([
        json({ path: "v1/models" }, signal),
        json({ path: "v1/jobs" }, signal),
        offerModels(base, BASES, undefined, signal),
        datasets.list(wanted, signal),
      ]);
      const own = models.filter(({ kind, origin }) => kind === "classifier" && origin === "stored");
      replace(
        names,
        own.map(({ id }) => html("option", { value: id })),
      );
      running = recent.find((job) => job.kind === "classifier" && isUnfinished(job));
      dataset = await datasets.read(signal);
      if (dataset.id !== offered) offerColumns();
    };
    const next = () => {
      // A job that was started before this page was opened.
      if (running && !busy) {
        name.value = running.name;
        follow(() => running);
      }
      if (!jobs.element.dataset.state)
        jobs.empty("Press Train. The job and its loss will show here.");
      showColumns();
      versions.show(name.value);
    };
    setup.run("Reading the columns", load, { next });
  }

  const element = frame({
    title: "Train",
    lede: "Turn a table of labelled texts into a classifier that is served at once.",
    controls: [
      field("Data set", datasets.element),
      html("div.row", field("Texts", text), field("Labels", label)),
      field("Name", name, "Training under a name again adds a version."),
      names,
      field("Method", method),
      labelNamesFold,
      safeguards.element,
      more(
        "More options",
        field("Base model", base),
        field("Epochs", epochs),
        field("Go live", promote),
      ),
      start,
    ],
    results: [setup.element, jobs.element, versions.element],
    snippets,
    submit,
  });
  return { element, refresh };
}

function preview(dataset, origin, text, label) {
  const column = (name) => [name, (row) => html("span.clipped", String(row[name] ?? "–")), "words"];
  const labels = dataset.columns.find(({ name }) => name === label);
  const about = origin ?? (labels ? count(labels.distinct, "distinct label") : "no labels");
  return card(
    nameOf(dataset),
    `${count(dataset.rows, "row")} · ${about}`,
    table("First rows", [column(text), labels && column(label)], dataset.head.slice(0, 3)),
  );
}
