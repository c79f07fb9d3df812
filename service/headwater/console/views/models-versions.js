// A model's versions: what each was made from, why it is or is not live, and the report of one.

import { json, modelPath, remove } from "../parts/api.js";
import { Button, Fold, Menu, withCode } from "../parts/controls.js";
import { nameOf, useDatasets } from "../parts/datasets.js";
import { Card, link, links, optionTable } from "../parts/display.js";
import { within } from "../parts/forms.js";
import { useManages } from "../parts/identity.js";
import { ActionFailure, Notices } from "../parts/messages.js";
import { headline, metricOf } from "../parts/metrics.js";
import { datasetOf, newestFirst } from "../parts/models.js";
import { count, time } from "../parts/numbers.js";
import { ask } from "../parts/question.js";
import { Result } from "../parts/result.js";
import { storageChanged, useAction, useStored } from "../parts/tasks.js";
import { html, useState } from "../parts/ui.js";
import { kindOf } from "./models-kinds.js";
import { Execution } from "./models-speed.js";
import { Export } from "./models-transfer.js";

const SHOWN = 5; // versions, until all are asked for

// `choices.version` is the one whose report is shown: by default the live one. `form` offers the
// options that the report's notices name.
export function Versions({ name, ...view }) {
  const task = useStored({ path: modelPath(name) });
  return html`<${Result} task=${task} doing="Reading the versions">
    ${(model) => html`<${Model} key=${model.id} model=${model} ...${view} />`}
  <//>`;
}

function Model({ model, choices, set, form }) {
  const { id, origin, source, error } = model;
  const { title, uses, changes, Report, isReportPrivate, Compare } = kindOf(model);
  const isOwn = useManages()(id);
  const views = Object.entries({ ...uses, ...(isOwn && changes) });
  const datasets = useDatasets();
  const [showsAll, setShowsAll] = useState(false);
  const open = choices.version ?? model.version;
  const all = newestFirst(model.versions);
  const shown = all.filter((one, at) => showsAll || at < SHOWN || one.live || one.version === open);
  const version = (one) =>
    html`<${Version} key=${one.version} model=${model} version=${one} datasets=${isOwn && datasets} isOwn=${isOwn}
      isOpen=${one.version === open} choices=${choices} set=${set} />`;
  const isStored = origin === "stored";
  return html`
    <${Card} title="Versions of ${id}" aside=${[title, source].filter(Boolean).join(" · ")}>
      ${links(...views.map(([view, text]) => link(text, view, { model: id })), isOwn && link("Its history", "history", { model: id }))}
      ${error && html`<p class="alarm">${withCode(error)}</p>`}
      <${Notices} list=${model.notices} />
      ${model.kind !== "regression" && html`<${Execution} model=${model} />`}
      ${
        isStored
          ? shown.map(version)
          : html`<p>The server was started with this model. It has one version, and stores no files for it.</p>`
      }
      ${
        shown.length < all.length &&
        html`<div class="actions"><${Button} onPress=${() => setShowsAll(true)}>Show all ${all.length}<//></div>`
      }
    <//>
    ${
      Compare &&
      isOwn &&
      all.length > 1 &&
      html`<${Comparison} name=${id} versions=${all} Compare=${Compare} view=${within({ choices, set }, "compare")} />`
    }
    ${isStored && (isOwn || !isReportPrivate) && html`<${Report} name=${id} version=${open} choices=${choices} set=${set} form=${form} />`}
  `;
}

function Version({ model, version, datasets, isOwn, isOpen, choices, set }) {
  const { version: number, live, created, metrics, record } = version;
  const key = `${model.id}@${number}`;
  const action = useAction();

  async function promote() {
    const question = `Make ${key} live, in place of version ${model.version}? Calls to ${model.id} get it at once.`;
    if (!(await ask(question, "Make it live"))) return;
    await json({ path: `${modelPath(model.id)}/live`, method: "PUT", body: { version: number } });
    storageChanged();
  }

  async function erase() {
    if (!(await ask(`Delete ${key}? This cannot be undone.`, "Delete the version"))) return;
    await remove(`${modelPath(model.id)}/versions/${number}`);
    if (isOpen) set({ version: undefined }, true);
    storageChanged();
  }

  const button = (text, press) => html`<${Button} onPress=${press}>${text} version ${number}<//>`;
  return html`<div class="version" role="group" aria-label=${key}>
    <div class="titled">
      <h3>${key} ${live && html`<span class="badge">Live</span>`}</h3>
      <small>${[record.method ?? record.family, time(created)].filter(Boolean).join(" · ")}</small>
    </div>
    <p><strong>${headline(metrics)}</strong>${madeFrom(version, datasets)}</p>
    ${record.formula && html`<p><code>${record.formula}</code></p>`}
    ${standing(version)}
    <${Fold} title="Options, labels and export">
      ${record.labels?.length > 0 && html`<p>Labels: ${record.labels.join(", ")}</p>`}
      ${record.options && optionTable(`Options of ${key}`, record.options)}
      ${isOwn && html`<${Export} reference=${key} formats=${kindOf(model).formats(record)} view=${within({ choices, set }, "export")} />`}
    <//>
    <div class="actions">
      ${!isOpen && button("Show", () => set({ version: number }))}
      ${isOwn && !live && button(number < model.version ? "Roll back to" : "Promote", () => action.run(promote))}
      ${isOwn && !live && button("Delete", () => action.run(erase))}
    </div>
    <${ActionFailure} action=${action} />
  </div>`;
}

function madeFrom(version, datasets) {
  const { uploaded } = version.record;
  if (uploaded)
    return uploaded.model
      ? `. Uploaded; it was ${uploaded.model}@${uploaded.version} where it was made.`
      : ". Uploaded.";
  const id = datasetOf(version);
  if (!id || !datasets) return null;
  const found = datasets.find((one) => one.id === id);
  const { train_rows: rows, stored_labels: labels } = version.record.data ?? {};
  const sizes = [rows && count(rows, "training row"), labels && count(labels, "stored label")];
  return [
    ". From ",
    found ? link(nameOf(found), "data", { dataset: id }) : "a data set that has been deleted",
    sizes.filter(Boolean).map((size) => `, ${size}`),
    ".",
  ];
}

// Why a version is or is not live, with the comparison that was made when it was stored.
function standing({ live, record: { promotion } }) {
  if (!promotion) return null;
  const { promoted, reason, against, rows, metric, new_score, live_score } = promotion;
  const story = promoted
    ? `It went live when it was made${live ? "" : ", and has since been replaced"}. `
    : `It did not go live when it was made${live ? ", but was made live later" : ""}. `;
  const [name, write] = metricOf(metric ?? "score");
  const same = rows ? count(rows, "row") : "text";
  const scores = `${name} ${write(new_score)}, against ${write(live_score)} for version ${against}`;
  const changed = (text, labels) =>
    labels?.length > 0 && html`<p><strong>${text}:</strong> ${labels.join(", ")}</p>`;
  return [
    html`<p>${story}${withCode(reason)}</p>`,
    new_score != null && html`<p>On the same unseen ${same}: ${scores}.</p>`,
    changed("Labels removed", promotion.removed_labels),
    changed("Labels added", promotion.added_labels),
  ];
}

// By default, the live version and the newest other one.
function Comparison({ name, versions, Compare, view }) {
  const numbers = versions.map(({ version }) => version);
  const usual = [versions.find(({ live }) => live), versions.find(({ live }) => !live)];
  const pair = usual.map(
    (one, at) => versions.find(({ version }) => version === view.choices.versions?.[at]) ?? one,
  );
  const chosen = pair.map(({ version }) => version);
  const menu = (label, at) =>
    html`<${Menu} label=${label} choices=${numbers} value=${chosen[at]}
      onValue=${(one) => view.set({ versions: chosen.with(at, one) })} />`;
  return html`<section class="card">
    <${Fold} title="Compare two versions on the same rows" startsOpen=${Object.keys(view.choices).length > 0}>
      <div class="row">${menu("Version", 0)}${menu("Against version", 1)}</div>
      <${Compare} name=${name} pair=${pair} view=${view} />
    <//>
  </section>`;
}
