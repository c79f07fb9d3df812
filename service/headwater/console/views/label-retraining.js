// The card that retrains a model as labels arrive, and shows its learning curve.
// With `choices.every`, the user has agreed to a retraining after each so many labels.

import { jsonOnce, modelPath } from "../parts/api.js";
import { Button, Menu, withCode } from "../parts/controls.js";
import { Card } from "../parts/display.js";
import { MoreOptions, makeForm, within } from "../parts/forms.js";
import { JOB_LIST, isUnfinished, resultOf, addVersion } from "../parts/jobs.js";
import { Failure, Notices } from "../parts/messages.js";
import { newestFirst } from "../parts/models.js";
import { count, percent } from "../parts/numbers.js";
import { storageChanged, useAction, useCall } from "../parts/tasks.js";
import { html, useEffect, useState } from "../parts/ui.js";
import { learningCurve } from "./label-curve.js";

const INTERVALS = [
  [undefined, "Only when I ask"],
  ...[10, 25, 50, 100].map((labels) => [labels, `Every ${labels} labels`]),
];

// `detail` is the model with its versions, and `total` its stored labels. `edits` counts the
// changes to them in this view. `adopted` are the fields that give the model a data set.
export function Retraining({ detail, total, edits, several, adopted, view, onSent }) {
  const { id: name } = detail;
  const { every } = view.choices;
  const { record } = newestFirst(detail.versions)[0];
  const form = makeForm("POST /v1/models/{name}/retrain", within(view, "retrain"), {
    defaults: adopted || {},
    omit: ["name"],
  });
  const call = {
    path: `${modelPath(name)}/retrain`,
    body: form.values,
    python: ["job = client.retrain", name],
  };
  const training = useAction();
  const [job, setJob] = useState();
  // The value of `edits` at the last training that succeeded, and at the last that was tried.
  const [trainedAt, setTrainedAt] = useState(
    Math.min((record.data?.stored_labels ?? 0) - total, 0),
  );
  const [triedAt, setTriedAt] = useState(trainedAt);

  const follow = (start) =>
    training.run(async (signal) => {
      setTriedAt(edits);
      const started = await start();
      if (!started) return undefined;
      const result = await resultOf(started, signal, setJob).finally(() => setJob(undefined));
      setTrainedAt(edits);
      storageChanged();
      return result;
    });

  function retrain() {
    onSent(call);
    follow(() => (every ? jsonOnce(call) : addVersion(call, name)));
  }

  const earlier = useCall(JOB_LIST).data?.data.find(
    (one) => one.name === name && one.kind === "classifier" && isUnfinished(one),
  );
  useEffect(() => void (earlier && follow(() => earlier)), [earlier?.id]);
  const isDue = edits > 0 && edits - triedAt >= every && !training.busy;
  useEffect(() => void (isDue && retrain()), [isDue]);

  const doing = job?.status === "queued" ? "Waiting for a worker" : "Retraining";
  const status = job
    ? `${doing}: ${percent(job.progress?.fraction ?? 0, 0)}`
    : `${count(edits - trainedAt, "change")} since the last training`;
  const { version, promotion } = training.data ?? {};
  return html`<${Card} title="Learning curve" aside="${name}@${detail.version} is live">
    ${learningCurve(detail, several)}
    <${Notices} list=${record.notices} form=${form} />
    <div class="retraining">
      <${Menu} label="Retrain" choices=${INTERVALS} value=${every} onValue=${(one) => view.set({ every: one })} />
      <${Button} off=${training.busy} onPress=${retrain}>Retrain now<//>
      <small role="status">${status}</small>
    </div>
    <small>
      ${
        promotion
          ? [
              `Version ${version} ${promotion.promoted ? "went" : "did not go"} live. `,
              withCode(promotion.reason),
            ]
          : "A new version goes live if it is no worse."
      }
    </small>
    <${Failure} error=${training.error} form=${form} retry=${retrain} again="Retrain again" />
    <${MoreOptions} form=${form} title="Change the training's options" />
  <//>`;
}
