// A classifier's monitoring settings. Changes stay in the address until they are saved.

import { json, modelPath } from "../parts/api.js";
import { Button, Check, Menu, Text } from "../parts/controls.js";
import { MoreOptions, Options, makeForm, within } from "../parts/forms.js";
import { Failure, Notices } from "../parts/messages.js";
import { newestFirst } from "../parts/models.js";
import { count } from "../parts/numbers.js";
import { ask } from "../parts/question.js";
import { Result } from "../parts/result.js";
import { useAction, useCall } from "../parts/tasks.js";
import { html } from "../parts/ui.js";

export function useSettings(view, onSaved) {
  const { model, settings: unsaved } = view.choices;
  const path = model && `${modelPath(model)}/monitoring`;
  const task = useCall(model && { path });
  const versions = useCall(model && { path: modelPath(model) }).data?.versions ?? [];
  const others = newestFirst(versions).filter(({ live }) => !live);
  const shadows = [
    [null, "None"],
    ...others.map(({ version }) => [version, `${model}@${version}`]),
  ];
  const form = makeForm("PUT /v1/models/{name}/monitoring", within(view, "settings"), {
    defaults: task.last.data,
    main: {
      sample: sampleControls,
      keep_text: { label: "Keep the texts", hint: "" },
      keep_days: { label: "Days kept", hint: "" },
      shadow: (props) =>
        html`<${Menu} label="Shadow" choices=${shadows} ...${props} hint="A version that also answers, unseen by callers." />`,
    },
  });
  const saving = useAction();

  async function save() {
    if (!(await agreed(task.data, form.values))) return undefined;
    const call = { path, method: "PUT", body: form.values, python: ["client.monitor", model] };
    await json(call);
    view.set({ settings: undefined }, true);
    task.reload();
    onSaved();
    return call;
  }

  const run = () => task.data && saving.run(save);
  const button = html`<${Button} class="primary" off=${saving.busy || task.loading} onPress=${run}>Save<//>`;
  const sent = saving.data?.path === path && saving.data;
  return { task, form: { ...form, footer: button }, unsaved, sent, error: saving.error, run };
}

// Asks first if saving would delete texts.
async function agreed(saved, wanted) {
  if (wanted.keep_text && wanted.keep_days >= saved.keep_days) return true;
  const { kept_texts: kept } = await json({ path: `${modelPath(saved.model)}/traffic` });
  const which = wanted.keep_text ? `those older than ${count(wanted.keep_days, "day")}` : "them";
  return (
    !kept ||
    ask(`${saved.model} has ${count(kept, "kept text")}. Delete ${which}?`, "Delete and save")
  );
}

const sampleControls = ({ value, onValue }) => html`
  <${Check} label="Record traffic" value=${value !== 0} onValue=${(on) => onValue(on ? 1 : 0)} />
  ${
    value !== 0 &&
    html`<${Text} label="Share recorded" hint="From 0 to 1." value=${String(value)} inputmode="decimal"
    onValue=${(text) => onValue(Number(text) || text)} />`
  }
`;

export const Settings = ({ task, form, unsaved, sent, error, run }) =>
  html`<${Result} task=${task} doing="Reading the settings">
    ${({ notices }) => html`<fieldset class="controls">
      <legend>Monitoring</legend>
      <${Options} form=${form} names=${Object.keys(form.main)} />
      <${MoreOptions} form=${form} />
      ${form.footer}
      <div role="status">${unsaved ? html`<small>Not saved yet.</small>` : sent && html`<p class="done">Saved.</p>`}</div>
      <${Failure} error=${error} form=${form} retry=${run} />
      <${Notices} list=${notices} form=${form} />
    </fieldset>`}
  <//>`;
