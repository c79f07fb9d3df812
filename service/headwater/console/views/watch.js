// Watch: a classifier's monitoring settings, and its traffic.

import { go } from "../parts/address.js";
import { json, modelPath, remove } from "../parts/api.js";
import { Menu } from "../parts/controls.js";
import { empty } from "../parts/display.js";
import { Frame } from "../parts/frame.js";
import { ActionFailure } from "../parts/messages.js";
import { ModelMenu, ofKind } from "../parts/models.js";
import { ask } from "../parts/question.js";
import { Result } from "../parts/result.js";
import { useAction, useTask } from "../parts/tasks.js";
import { html } from "../parts/ui.js";
import { Settings, useSettings } from "./watch-settings.js";
import { keptCard, trafficCards } from "./watch-traffic.js";

export const view = { title: "Watch", component: Watch, start: { period: "all" } };

const POLL = 5000; // milliseconds: about as far as the report lags
const KEPT_SHOWN = 20;
const PERIODS = new Map([
  ["hour", ["The last hour", 3600]],
  ["day", ["The last 24 hours", 86_400]],
  ["week", ["The last 7 days", 7 * 86_400]],
  ["month", ["The last 30 days", 30 * 86_400]],
  ["all", ["All that is recorded", null]],
]);

async function readTraffic(model, period, signal) {
  const [, seconds] = PERIODS.get(period);
  const call = {
    path: `${modelPath(model)}/traffic`,
    query: { since: seconds ? Math.floor(Date.now() / 1000) - seconds : undefined },
    python: ["traffic = client.traffic", model],
    then: ["print(traffic.labels, traffic.drift)"],
  };
  const kept = { path: `${call.path}/texts`, query: { limit: KEPT_SHOWN } };
  const [traffic, texts] = await Promise.all([
    json(call, signal),
    json(kept, signal).catch(() => null),
  ]);
  return { call, traffic, texts: texts?.data };
}

function Watch({ choices, set }) {
  const { model, period = "all" } = choices;
  const read = (signal) => readTraffic(model, period, signal);
  const task = useTask(model && read, [model, period], { poll: () => POLL });
  const settings = useSettings({ choices, set }, task.reload);
  const deleting = useAction();

  function show({ traffic, texts }) {
    // `what` follows `/traffic` in the route.
    const erase = (what, question) =>
      deleting.run(async () => {
        if (!(await ask(question, "Delete"))) return;
        await remove(`${modelPath(traffic.model)}/traffic${what}`);
        task.reload();
      });
    return [trafficCards(traffic, settings.form), keptCard(traffic, texts, erase)];
  }

  const controls = html`
    <${ModelMenu} managed suits=${ofKind("classifier")} value=${model} onValue=${(one) => go("watch", { model: one, period })} />
    <${Menu} label="Period" value=${period} onValue=${(one) => set({ period: one })}
      choices=${[...PERIODS].map(([value, [title]]) => [value, title])} />
    ${!task.error && html`<${Settings} ...${settings} />`}
  `;
  return html`<${Frame} title="Watch" lede="See what a classifier is asked, and whether that has changed."
    controls=${controls} calls=${[settings.sent, task.data?.call]}>
    <${Result} task=${task} doing="Reading the traffic">${show}<//>
    <${ActionFailure} action=${deleting} />
    ${!model && empty("Choose a classifier.")}
  <//>`;
}
