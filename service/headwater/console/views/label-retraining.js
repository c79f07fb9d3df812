// The card that retrains a model as labels arrive, and shows its learning curve.

import { json, modelPath } from "../parts/api.js";
import { JobStarter, finished } from "../parts/classifiers.js";
import { button, field, offer, select } from "../parts/controls.js";
import { card, notices } from "../parts/display.js";
import { html, replace } from "../parts/dom.js";
import { count, percent } from "../parts/numbers.js";
import { pythonCall } from "../parts/snippets.js";
import { failure, withCode } from "../parts/stage.js";
import { learningCurve } from "./label-curve.js";

const ROWS_TO_TUNE = 2000; // from this many labelled texts, `auto` retrains by fine-tuning
const INTERVALS = [10, 25, 50, 100].map((labels) => [String(labels), `Every ${labels} labels`]);

// `detail` is the model with its versions, `total` its stored labels, and `running` any unfinished
// job for it. `body` is the request. `onLive` is called when another version has gone live.
export function retraining({ detail, total, running, body, several, signal, onCall, onLive }) {
  const path = modelPath(detail.id);
  const python = ["", pythonCall("job = client.retrain", body, detail.id)];
  const call = { path: `${path}/retrain`, body, python };
  const starter = new JobStarter();
  const live = html("span");
  const curve = html("div.content");
  const status = html("small", { role: "status" });
  const outcome = html("div");
  const setting = `headwater-retrain-${detail.id}`;
  const interval = select([], () => sessionStorage.setItem(setting, interval.value));
  const choices = [...INTERVALS, ["", "Only when I ask"]];
  offer(interval, choices, sessionStorage.getItem(setting), isQuick(detail) ? "10" : "");
  const now = button("Retrain now", retrain);
  const newest = () => detail.versions.reduce((a, b) => (a.version > b.version ? a : b));
  let changes = running ? 0 : Math.max(total - (newest().record.data?.stored_labels ?? 0), 0);
  let busy = false;

  function show() {
    replace(live, `${detail.id}@${detail.version} is live`);
    replace(curve, learningCurve(detail, several), notices(newest().record.notices ?? []));
  }

  function showStatus(job) {
    const doing = job?.status === "queued" ? "Waiting for a worker" : "Retraining";
    const done = job?.progress ? `: ${percent(job.progress.fraction, 0)}` : "…";
    now.ariaDisabled = busy;
    replace(status, busy ? doing + done : `${count(changes, "change")} since the last training`);
  }

  async function follow(finish) {
    const included = changes;
    [busy, changes] = [true, 0];
    showStatus();
    try {
      const { result } = await finish();
      const before = detail.version;
      detail = await json({ path }, signal);
      const verdict = result.promotion.promoted ? "went live" : "did not go live";
      const reason = withCode(result.promotion.reason);
      replace(outcome, html("small", `Version ${result.version} ${verdict}. `, reason));
      show();
      if (detail.version !== before) onLive();
    } catch (error) {
      if (signal.aborted) return;
      replace(outcome, failure(error, retrain));
      [busy, changes] = [false, changes + included];
      return showStatus();
    }
    busy = false;
    showStatus();
    if (interval.value && changes >= Number(interval.value)) retrain();
  }

  function retrain() {
    if (busy) return;
    onCall(call);
    follow(() => starter.run(call, signal, showStatus));
  }

  // After a failure it waits for another whole interval, instead of failing at every label.
  function changed() {
    changes++;
    if (busy) return;
    showStatus();
    const failed = outcome.querySelector(".error");
    const every = Number(interval.value);
    if (every && (failed ? changes % every === 0 : changes >= every)) retrain();
  }

  show();
  showStatus();
  if (running) follow(() => finished(running, signal, showStatus));
  const controls = html("div.retraining", field("Retrain", interval), now, status);
  return { element: card("Learning curve", live, curve, controls, outcome), changed };
}

// Whether retraining fits only a head, which takes seconds. Fine-tuning waits until it is asked for.
function isQuick({ versions }) {
  const { record } = versions.find(({ live }) => live);
  if (record.method !== "head") return false;
  return record.options.method === "head" || record.data.train_rows < ROWS_TO_TUNE;
}
