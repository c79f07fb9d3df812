// The form for a classifier's monitoring settings.

import { json, modelPath } from "../parts/api.js";
import {
  checkField,
  checkbox,
  field,
  more,
  numberInput,
  offer,
  percentInput,
  select,
  shareOf,
} from "../parts/controls.js";
import { notices } from "../parts/display.js";
import { html, replace } from "../parts/dom.js";
import { count } from "../parts/numbers.js";
import { pythonCall } from "../parts/snippets.js";
import { failure } from "../parts/stage.js";

// `onSaved` gets the call that saved them.
export function monitoringSettings(onSaved) {
  const record = checkbox();
  const sample = percentInput({ required: true });
  const keepText = checkbox();
  const days = numberInput({ min: 0, max: 365, step: "any", required: true });
  const shadow = select([]);
  const driftWindow = numberInput({ min: 100, required: true });
  const outcome = html("div.outcome", { role: "status" });
  const element = html(
    "fieldset.controls",
    { oninput: () => replace(outcome, html("small", "Not saved yet.")) },
    html("legend", "Monitoring"),
    checkField("Record traffic", record),
    checkField("Keep the texts", keepText),
    html("div.row", field("Sample, %", sample), field("Days kept", days)),
    field("Shadow", shadow, "A version that also answers, unseen by callers."),
    more("More options", field("Drift window", driftWindow, "How many of the latest texts.")),
    html("button.primary", "Save"),
    outcome,
  );
  let saved;
  let saving = false;

  function show(settings) {
    saved = settings;
    record.checked = settings.enabled;
    sample.value = Number((100 * (settings.sample || 1)).toPrecision(12));
    keepText.checked = settings.keep_text;
    days.value = settings.keep_days;
    shadow.value = settings.shadow ?? "";
    driftWindow.value = settings.drift_window;
  }

  function hide() {
    saved = undefined;
    element.hidden = element.disabled = true;
  }

  async function load(name, signal) {
    const [settings, { versions }] = await Promise.all([
      json({ path: `${modelPath(name)}/monitoring` }, signal),
      json({ path: modelPath(name) }, signal),
    ]);
    const choices = versions
      .toSorted((a, b) => b.version - a.version)
      .filter(({ version, live }) => !live || version === settings.shadow)
      .map(({ version }) => [String(version), `${name}@${version}`]);
    offer(shadow, [["", "None"], ...choices]);
    show(settings);
    replace(outcome, notices(settings.notices));
    element.hidden = element.disabled = false;
  }

  // Asks first if saving would delete texts.
  async function agreed(name, body) {
    if (body.keep_text && body.keep_days >= saved.keep_days) return true;
    const { kept_texts: kept } = await json({ path: `${modelPath(name)}/traffic` });
    const which = body.keep_text ? `those older than ${count(body.keep_days, "day")}` : "them";
    return !kept || confirm(`${name} has ${count(kept, "kept text")}. Delete ${which}?`);
  }

  async function save() {
    if (!saved || saving) return;
    const name = saved.model;
    const body = {
      sample: record.checked ? shareOf(sample) : 0,
      keep_text: keepText.checked,
      keep_days: days.valueAsNumber,
      shadow: shadow.value ? Number(shadow.value) : null,
      drift_window: driftWindow.valueAsNumber,
    };
    const python = [pythonCall("client.monitor", body, name)];
    const call = { path: `${modelPath(name)}/monitoring`, method: "PUT", body, python };
    saving = true;
    try {
      if (!(await agreed(name, body))) return;
      const settings = await json(call);
      if (saved?.model !== name) return;
      show(settings);
      replace(outcome, html("p.done", "Saved."), notices(settings.notices));
      onSaved(call);
    } catch (error) {
      replace(outcome, failure(error, save));
    } finally {
      saving = false;
    }
  }

  hide();
  return { element, hide, load, save };
}
