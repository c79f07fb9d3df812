// One key: its limits and what it has used; changing, replacing and revoking it.

import { go } from "../parts/address.js";
import { json, remove } from "../parts/api.js";
import { Button } from "../parts/controls.js";
import { Card, empty, figures, link, links } from "../parts/display.js";
import { Options } from "../parts/forms.js";
import { Frame } from "../parts/frame.js";
import { hasRole, me } from "../parts/identity.js";
import { ActionFailure, Failure } from "../parts/messages.js";
import { number, time } from "../parts/numbers.js";
import { ask } from "../parts/question.js";
import { Result } from "../parts/result.js";
import { titleOf } from "../parts/schema.js";
import { storageChanged, useAction, useStored } from "../parts/tasks.js";
import { html } from "../parts/ui.js";
import { limitsForm, withSeconds } from "./keys-limits.js";
import { makeKey } from "./keys-new.js";

const keyPath = (id) => `v1/keys/${encodeURIComponent(id)}`;

// [name, value] for each limit that the key has.
export const limitsOf = (key) =>
  [
    ["Models", key.models?.join(", ")],
    ["Expires", key.expires && time(key.expires)],
    ["Requests a minute", key.requests_per_minute && number(key.requests_per_minute, 9)],
    ["Jobs at once", key.max_jobs && number(key.max_jobs, 9)],
    ["Storage", key.max_storage_mb && `${number(key.max_storage_mb, 9)} MiB`],
  ].filter(([, value]) => value);

export function KeyCard({ of: key, children }) {
  const { name, role, status = "active", usage } = key;
  const limits = limitsOf(key);
  return html`<${Card} title=${name} aside="${titleOf(role)} · ${status}">
    <h3>Limits</h3>
    ${limits.length ? figures(limits) : empty("It has none.")}
    ${
      usage &&
      html`<h3>In use</h3>
      ${figures([
        ["Unfinished jobs", usage.jobs],
        ["Stored", `${number(usage.storage_bytes / 2 ** 20, 3)} MiB`],
        ["Data sets", usage.datasets.length],
        ["Its models", usage.models.length],
      ])}
      ${links(...usage.models.map((model) => link(model, "models", { model })))}`
    }
    ${hasRole("admin") && links(link("What it changed", "history", { key: name }))}
    ${children}
  <//>`;
}

export function OneKey({ choices, set }) {
  const { id, ...changes } = choices;
  const reading = { path: keyPath(id), python: ["key = client.key", id], then: ["print(key)"] };
  const task = useStored(reading);
  const key = task.data;
  const isChangeable = key && key.status !== "revoked";

  // An emptied field is sent as null, which removes that limit.
  const orNull = (given) => Object.entries(given).map(([name, value]) => [name, value ?? null]);
  const view = { choices, set: (given, typing) => set(Object.fromEntries(orNull(given)), typing) };
  const form = limitsForm("PATCH /v1/keys/{id}", view, key?.role, { defaults: key });
  const change = isChangeable &&
    Object.keys(changes).length > 0 && {
      path: keyPath(id),
      method: "PATCH",
      body: withSeconds(changes),
      python: ["key = client.change_key", id],
    };
  const saving = useAction();
  async function save() {
    await json(change);
    set(Object.fromEntries(Object.keys(changes).map((name) => [name, undefined])), true);
    storageChanged();
  }
  const run = () => saving.run(save);

  const controls = html`
    ${links(link("All keys", "keys"))}
    ${
      isChangeable &&
      html`
      <${Options} form=${form} names=${form.limits} />
      <${Button} class="primary" off=${!change || saving.busy} onPress=${run}>Save the limits<//>`
    }
  `;
  return html`<${Frame} title="Keys" lede="Change a key's limits, replace its secret, or revoke it."
    controls=${controls} calls=${[change, reading]}>
    <${Failure} error=${saving.error} form=${form} retry=${change && run} again="Save again" />
    <${Result} task=${task} doing="Reading the key">
      ${(one) => html`<${KeyCard} of=${one}><${Actions} of=${one} /><//>`}
    <//>
  <//>`;
}

function Actions({ of: { id, name, role, status } }) {
  const action = useAction();

  async function replace() {
    if (await makeKey({ name, role, replaces: id }, name)) go("keys");
  }

  async function revoke() {
    const own = id === me().id ? " It is the key that this tab uses." : "";
    const question = `Revoke ${name}, for good? Its requests are refused, and what it made stays.${own}`;
    if (!(await ask(question, "Revoke the key"))) return;
    await remove(keyPath(id)).catch(async (error) => {
      if (error.code !== "last_admin_key") throw error;
      const last = `${name} is the last admin key. Without it, a new one can be made only on the server's machine, with “headwater admin-key”.`;
      if (await ask(last, "Revoke it all the same")) await remove(keyPath(id), { force: true });
    });
    storageChanged();
  }

  return html`
    <div class="actions">
      <${Button} onPress=${() => action.run(replace)}>Replace with a new secret<//>
      ${status !== "revoked" && html`<${Button} onPress=${() => action.run(revoke)}>Revoke<//>`}
    </div>
    <${ActionFailure} action=${action} />
  `;
}
