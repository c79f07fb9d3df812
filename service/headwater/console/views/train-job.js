// A training job as it runs: its progress, its loss and a way to cancel it.

import { json, pause } from "../parts/api.js";
import { chart, line } from "../parts/chart.js";
import { isUnfinished } from "../parts/classifiers.js";
import { button } from "../parts/controls.js";
import { card } from "../parts/display.js";
import { html, replace } from "../parts/dom.js";
import { fixed, number, percent } from "../parts/numbers.js";
import { failure } from "../parts/stage.js";

const POLL = 500; // milliseconds: about as often as a worker reports
const STATUS_LABELS = {
  queued: "Waiting for a worker",
  running: "Training",
  succeeded: "Finished",
  failed: "Failed",
  cancelled: "Cancelled",
};

// `ended` gets the finished job, or nothing if the job can no longer be read.
export function watchJob(job, signal, ended) {
  const path = `v1/jobs/${job.id}`;
  const status = html("span", { "aria-live": "polite" });
  const bar = html("progress", { "aria-label": "Progress" });
  const detail = html("small");
  const loss = html("div");
  const errorBox = html("div");
  const showError = (error) => replace(errorBox, failure(error));
  const cancel = button("Cancel", () =>
    json({ path: `${path}/cancel`, method: "POST" }).catch(showError),
  );
  const runs = []; // each a list of progress reports; a fold or a method starts a new one

  function show({ status: now, progress, error }) {
    if (status.textContent !== STATUS_LABELS[now]) status.textContent = STATUS_LABELS[now];
    bar.value = now === "succeeded" ? 1 : (progress?.fraction ?? 0);
    detail.textContent = now === "running" && progress ? describe(progress) : "";
    replace(errorBox, now === "failed" && failure({ message: error.message, status: 0 }));
    const last = runs.at(-1)?.at(-1);
    if (progress?.loss == null || progress.fraction === last?.fraction) return;
    if (!last || progress.step < last.step) runs.push([]);
    runs.at(-1).push(progress);
    replace(loss, lossChart(runs));
  }

  async function poll() {
    while (isUnfinished(job)) {
      await pause(POLL, signal);
      try {
        show((job = await json({ path }, signal)));
      } catch (error) {
        showError(error); // a job outlives a restart of the server, so keep polling
        if (error.status >= 400 && error.status < 500 && error.status !== 429) return ended();
      }
    }
    if (document.activeElement === cancel) element.focus({ preventScroll: true });
    cancel.remove();
    ended(job);
  }

  const element = card(
    [status, `: ${job.name}`],
    job.id,
    html("div.job", bar, cancel),
    detail,
    loss,
    errorBox,
  );
  element.tabIndex = -1;
  show(job);
  poll().catch((error) => signal.aborted || showError(error));
  return element;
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
