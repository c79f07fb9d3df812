// Watch: a classifier's monitoring settings, and its traffic. The address is `#watch/MODEL/PERIOD`.

import { keepInAddress } from "../parts/address.js";
import { ApiError, json, modelPath, pause, send } from "../parts/api.js";
import { listClassifiers } from "../parts/classifiers.js";
import { field, frame, offer, select } from "../parts/controls.js";
import { html, replace } from "../parts/dom.js";
import { Snippets, python } from "../parts/snippets.js";
import { Stage, failure } from "../parts/stage.js";
import { monitoringSettings } from "./watch-settings.js";
import { trafficCards } from "./watch-traffic.js";

const POLL = 5000; // milliseconds: about as far as the report lags
const KEPT_SHOWN = 20;
const PERIODS = new Map([
  ["hour", ["The last hour", 3600]],
  ["day", ["The last 24 hours", 86_400]],
  ["week", ["The last 7 days", 7 * 86_400]],
  ["month", ["The last 30 days", 30 * 86_400]],
  ["all", ["All that is recorded", null]],
]);

export function watch() {
  const stage = new Stage();
  const snippets = new Snippets();
  const problem = html("div.problem");
  const model = select([], () => refresh(model.value));
  const periods = [...PERIODS].map(([value, [title]]) => [value, title]);
  const period = offer(select([], changePeriod), periods, "all");
  const settings = monitoringSettings((call) => {
    snippets.show(call, trafficCall());
    showTraffic();
  });
  let name;
  let deleting = false;

  function changePeriod() {
    if (settings.element.hidden) return refresh();
    keepInAddress("watch", name, period.value); // the settings stay as typed
    snippets.show(trafficCall());
    showTraffic();
  }

  function trafficCall() {
    const [, seconds] = PERIODS.get(period.value);
    const since = seconds ? Math.floor(Date.now() / 1000) - seconds : undefined;
    const fields = [python(name), since && `since=${since}`].filter(Boolean).join(", ");
    const lines = [`traffic = client.traffic(${fields})`, "print(traffic.labels, traffic.drift)"];
    return { path: `${modelPath(name)}/traffic`, query: { since }, python: lines };
  }

  async function readCards(signal) {
    const texts = { path: `${modelPath(name)}/traffic/texts`, query: { limit: KEPT_SHOWN } };
    const [traffic, kept] = await Promise.all([json(trafficCall(), signal), json(texts, signal)]);
    return trafficCards(traffic, kept.data, remove).map((one) => html("div", one));
  }

  function showTraffic() {
    const focused = stage.element.contains(document.activeElement);
    const load = async (signal) => {
      const cards = await readCards(signal);
      poll(cards, signal).catch((error) => signal.aborted || console.error(error));
      return cards;
    };
    const next = () => focused && document.querySelector("main").focus({ preventScroll: true });
    replace(problem);
    stage.run("Reading the traffic", load, { next });
  }

  async function poll(cards, signal) {
    for (await pause(POLL, signal); element.isConnected; await pause(POLL, signal)) {
      if (document.hidden) continue;
      try {
        (await readCards(signal)).forEach((fresh, at) => update(cards[at], fresh));
        replace(problem);
      } catch (error) {
        signal.throwIfAborted();
        if (error.status === 401 || error.status === 404) return refresh();
        replace(problem, failure(error));
      }
    }
  }

  // `what` follows `/traffic` in the route. With a `question`, the user is asked first.
  async function remove(what, question) {
    if (deleting || (question && !confirm(question))) return;
    deleting = true;
    try {
      await send({ path: `${modelPath(name)}/traffic${what}`, method: "DELETE" });
      showTraffic();
    } catch (error) {
      stage.cancel(); // or the next poll would clear the message
      replace(problem, failure(error, showTraffic));
    } finally {
      deleting = false;
    }
  }

  function refresh(wanted, wantedPeriod) {
    name = wanted || name;
    if (PERIODS.has(wantedPeriod)) period.value = wantedPeriod;
    settings.hide();
    snippets.show();
    replace(problem);
    const load = async (signal) => {
      const all = await listClassifiers(signal);
      name ??= (all.find(({ origin }) => origin === "stored") ?? all[0])?.id;
      const names = all.map(({ id }) => id);
      offer(model, names).value = name;
      keepInAddress("watch", name, period.value);
      if (!model.value) throw new ApiError(`There is no classifier “${name}”. Choose one.`, 404);
      await settings.load(name, signal);
      snippets.show(trafficCall());
    };
    stage.run("Reading the settings", load, { next: showTraffic });
  }

  const element = frame({
    title: "Watch",
    lede: "See what a classifier is asked, and whether that has changed.",
    controls: [field("Model", model), field("Period", period), settings.element],
    results: [problem, stage.element],
    snippets,
    submit: settings.save,
  });
  return { element, refresh, keepsAddress: true };
}

// Replaces a card only if it has changed and is not in use, and keeps what was unfolded in it.
function update(place, fresh) {
  const folds = place.querySelectorAll("details");
  fresh.querySelectorAll("details").forEach((one, at) => (one.open = folds[at]?.open ?? false));
  const selection = getSelection();
  const inUse =
    place.querySelector(":focus-visible, .scroll:hover") ||
    (!selection.isCollapsed && place.contains(selection.anchorNode));
  if (!inUse && !place.isEqualNode(fresh)) replace(place, [...fresh.children]);
}
