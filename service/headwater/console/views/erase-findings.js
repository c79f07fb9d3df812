// What an erasure removed, or what a dry run found.

import { datasetPath, json } from "../parts/api.js";
import { Fold } from "../parts/controls.js";
import { nameOf, useDatasets } from "../parts/datasets.js";
import { Card, empty, link, table } from "../parts/display.js";
import { Notices } from "../parts/messages.js";
import { count, number } from "../parts/numbers.js";
import { Result } from "../parts/result.js";
import { useTask } from "../parts/tasks.js";
import { html } from "../parts/ui.js";

const SHOWN = 10; // rows of each data set
const EVIDENCE = {
  text: "It was trained on such a text.",
  dataset: "Its data set had such a text.",
  base: "Its base was trained on such a text.",
};

const versionLink = ({ model, version }) =>
  link(`${model}@${version}`, "models", { model, version });

// While a dry run `isCurrent`, the rows that it numbers can be read.
export function Findings({ result, form, isCurrent, children }) {
  const stored = useDatasets() ?? [];
  const nameFor = (id) => nameOf(stored.find((one) => one.id === id) ?? { id });
  const places = placesOf(result, nameFor);
  const columns = [
    ["Where", ([where]) => where, "words"],
    ["What", ([, what]) => what, "words"],
  ];
  const rowsOf = ({ id, rows }) =>
    rows.length > 0 &&
    html`<${Fold} key=${id} title="Read the rows of ${nameFor(id)}"><${Rows} id=${id} numbers=${rows.slice(0, SHOWN)} /><//>`;
  return html`
    <${Notices} list=${result.notices} form=${form} />
    <${Card} title="${result.dry_run ? "Would be erased" : "Erased"}: ${count(result.texts, "text")}"
      aside=${result.dry_run && "Nothing has been changed"}>
      ${places.length ? table("Places", columns, places) : empty("No stored text holds this string.")}
      ${isCurrent && result.datasets.map(rowsOf)}
      ${places.length > 0 && children}
    <//>
    ${versionsCard(result)}
  `;
}

// [where, what] for each place.
function placesOf(result, nameFor) {
  const dataset = ({ id, count: rows, deleted }) => [
    deleted && !result.dry_run ? "A data set" : link(nameFor(id), "data", { dataset: id }),
    deleted ? `All of it: ${count(rows, "row")}` : rows ? count(rows, "row") : "A name or a notice",
  ];
  const ofModel = (noun) => (one) => [
    link(one.model, "models", { model: one.model }),
    count(one.count, noun),
  ];
  const job = (what) => (id) => [link(id, "jobs", { job: id }), what];
  return [
    ...result.datasets.map(dataset),
    ...result.labels.map(ofModel("stored label")),
    ...result.traffic.map(ofModel("kept text")),
    ...result.reports.map((one) => [versionLink(one), "Parts of its report and held-out rows"]),
    ...result.jobs.map(job("Parts of the job's request or result")),
    ...result.restarted_jobs.map(job("The job starts again without it")),
    ...result.cancelled_jobs.map(job("The job is cancelled")),
  ];
}

function Rows({ id, numbers }) {
  async function read(row, signal) {
    const call = { path: `${datasetPath(id)}/rows`, query: { offset: row - 1, limit: 1 } };
    return [row, (await json(call, signal)).rows[0] ?? {}];
  }
  const task = useTask(
    (signal) => Promise.all(numbers.map((row) => read(row, signal))),
    [id, numbers],
  );
  const cell = (name) => [name, ([, cells]) => String(cells[name] ?? "–"), "words"];
  const show = (rows) => [
    table(
      "Rows",
      [["Row", ([row]) => number(row), "quiet"], ...Object.keys(rows[0][1]).map(cell)],
      rows,
      { stacks: true },
    ),
    rows.length === SHOWN && html`<small>The first ${SHOWN}.</small>`,
  ];
  return html`<${Result} task=${task} doing="Reading the rows">${show}<//>`;
}

function versionsCard({ versions, unknown_versions: unknown }) {
  if (!versions.length && !unknown.length) return null;
  const why = ({ evidence, holds }) =>
    [EVIDENCE[evidence], holds.length > 0 && `The string is in its ${holds.join(" and ")}.`]
      .filter(Boolean)
      .join(" ");
  const columns = [
    ["Version", (one) => [versionLink(one), one.live && " (live)"], "words"],
    ["Why", why, "words"],
  ];
  return html`<${Card} title="Versions that keep something of it">
    <p>Erasing does not change a model's weights. Train the model again, and then delete these versions.</p>
    ${versions.length > 0 && table("Versions", columns, versions)}
    ${unknown.length > 0 && html`<p>These may have been trained on it, but their data are no longer here: ${unknown.join(", ")}.</p>`}
  <//>`;
}
