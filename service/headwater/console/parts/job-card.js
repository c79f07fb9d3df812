// A job: its progress and loss while it runs, a way to cancel it, and its outcome.

import { here } from "./address.js";
import { jobPath, json } from "./api.js";
import { chart, line } from "./chart.js";
import { Button, withCode } from "./controls.js";
import { Card, link, links } from "./display.js";
import { isUnfinished, useJob } from "./jobs.js";
import { ActionFailure, Failure } from "./messages.js";
import { headline } from "./metrics.js";
import { fixed, number, percent, time } from "./numbers.js";
import { ask } from "./question.js";
import { titleOf } from "./schema.js";
import { storageChanged, useAction } from "./tasks.js";
import { html, useEffect, useRef } from "./ui.js";

export const STATUSES = {
  queued: "Waiting for a worker",
  running: "Running",
  succeeded: "Finished",
  failed: "Failed",
  cancelled: "Cancelled",
};

// `job` is as it was last listed. `form` offers the options that its error names, and `retry`
// starts another job with them.
export function JobCard({ job: listed, form, retry, children }) {
  const task = useJob(isUnfinished(listed) && listed.id);
  const job = task.data ?? listed;
  const { id, kind, name, status, progress, result } = job;
  const cancelling = useAction();
  const runs = useLosses(progress);
  useEffect(() => void (isUnfinished(listed) && !isUnfinished(job) && storageChanged()), [status]);

  async function cancel() {
    const question = `Stop this job${name ? ` for ${name}` : ""}? The work so far is lost.`;
    if (!(await ask(question, "Stop the job"))) return;
    await json({ path: `${jobPath(id)}/cancel`, method: "POST" });
    storageChanged();
  }

  const title = html`<span aria-live="polite">${STATUSES[status]}: ${name ?? titleOf(kind)}</span>`;
  const aside = [`${titleOf(kind)} · ${time(job.created)} · `, link(id, "jobs", { job: id })];
  return html`<${Card} title=${title} aside=${aside}>
    ${
      isUnfinished(job) &&
      html`<div class="job">
      <progress aria-label="Progress" value=${progress?.fraction ?? 0} />
      <${Button} onPress=${() => cancelling.run(cancel)}>Cancel<//>
    </div>`
    }
    ${status === "running" && progress && html`<small>${describe(progress)}</small>`}
    ${runs.length > 0 && isUnfinished(job) && lossChart(runs)}
    ${
      status === "failed" &&
      html`<${Failure} error=${job.error} form=${form} retry=${retry} again="Start again" />`
    }
    <${Failure} error=${task.error} />
    <${ActionFailure} action=${cancelling} />
    ${result && outcome(result)}
    ${kind === "erasure" && result && here().view !== "erase" && links(link("What it found", "erase", { job: id }))}
    ${children}
  <//>`;
}

function outcome({ model, version, dataset, metrics, promotion }) {
  const verdict = promotion && `It ${promotion.promoted ? "went" : "did not go"} live. `;
  return [
    metrics && html`<p>${headline(metrics)}</p>`,
    promotion && html`<p>${verdict}${withCode(promotion.reason)}</p>`,
    links(
      model && link(`${model}@${version}`, "models", { model, version }),
      dataset && link("The data set", "data", { dataset }),
    ),
  ];
}

function describe({ fraction, epoch, step, loss, eta_seconds: left }) {
  const parts = [
    percent(fraction, 0),
    epoch != null && `epoch ${fixed(epoch, 1)}`,
    step != null && `step ${number(step)}`,
    loss != null && `loss ${number(loss, 3)}`,
    left != null &&
      `about ${left < 90 ? `${Math.ceil(left)} s` : `${Math.round(left / 60)} min`} left`,
  ];
  return parts.filter(Boolean).join(" · ");
}

// The progress reports so far that have a loss, in runs: a fold or a method starts a new one.
function useLosses(progress) {
  const runs = useRef([]).current;
  const last = runs.at(-1)?.at(-1);
  if (progress?.loss != null && progress.fraction !== last?.fraction) {
    if (!last || progress.step < last.step) runs.push([]);
    runs.at(-1).push(progress);
  }
  return runs;
}

// The loss over the whole job, so the lines grow across a fixed axis.
function lossChart(runs) {
  const top = runs.flat().reduce((most, { loss }) => Math.max(most, loss), 0) || 1;
  const place = ({ fraction, loss }) => [100 * fraction, 100 * (1 - loss / top)];
  const label = `Training loss, lately ${number(runs.at(-1).at(-1).loss, 3)}`;
  const caption =
    runs.length > 1 ? "Training loss: a line for each fold or method" : "Training loss";
  return chart(
    { label, up: [number(top, 2), "0"], across: ["start", caption, "end"] },
    runs.map((run) => line(run.map(place))),
  );
}
