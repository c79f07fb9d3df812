// Making a key. Its secret stays in this page's memory until it is hidden or the API key changes.

import { apiKey, json, setApiKey } from "../parts/api.js";
import { Button } from "../parts/controls.js";
import { MoreOptions, Options } from "../parts/forms.js";
import { me } from "../parts/identity.js";
import { Failure, Notices } from "../parts/messages.js";
import { ask } from "../parts/question.js";
import { Panel } from "../parts/snippets.js";
import { storageChanged, useAction } from "../parts/tasks.js";
import { html, redraw, useEffect, useRef } from "../parts/ui.js";
import { limitsForm, withSeconds } from "./keys-limits.js";

const ROLES = {
  inference: "Inference: calls models",
  member: "Member: also trains its own",
  admin: "Admin: does everything",
};

let unhidden = []; // each is a reply of POST /v1/keys, and the API key `shownTo`

const callFor = (body) => ({
  path: "v1/keys",
  body,
  python: ["made = client.create_key"],
  then: ["print(made.key)"],
});

// Asks first if that closes the server, or revokes a key. Resolves to whether the key was made.
export async function makeKey(body, replaced = body.replaces) {
  const isFirst = !me().key_required;
  const closing =
    "Make this server's first key? From then on every request needs a key, and that cannot be undone. This tab will use the new one.";
  const replacing = `Replace the key ${replaced}? Its secret stops working at once, and the new key takes over what it made.`;
  if (isFirst && !(await ask(closing, "Require keys"))) return false;
  if (replaced && !(await ask(replacing, "Replace the key"))) return false;
  const made = await json(callFor(body));
  const isOwn = body.replaces && me().id && [me().id, me().name].includes(body.replaces);
  if (isFirst || isOwn) setApiKey(made.key);
  unhidden.push({ made, shownTo: apiKey() });
  storageChanged();
  return true;
}

export function useNewKey(view) {
  const defaults = { role: me().key_required ? "inference" : "admin" };
  const form = limitsForm("POST /v1/keys", view, view.choices.role ?? defaults.role, {
    defaults,
    main: { name: {}, role: { names: ROLES, hint: "" } },
  });
  const body = withSeconds({ name: undefined, role: undefined, ...form.values });
  const making = useAction();
  async function make() {
    if (await makeKey(body)) view.set({ name: undefined, replaces: undefined }, true);
  }
  const run = () => making.run(make);
  return {
    call: body.name && callFor(body),
    failure: html`<${Failure} error=${making.error} form=${form} retry=${run} again="Make it again" />`,
    controls: html`
      <${Options} form=${form} names=${["name", "role", ...form.limits]} />
      <${MoreOptions} form=${form} />
      <${Button} class="primary" off=${making.busy} onPress=${run}>Make the key<//>
    `,
  };
}

export function Secret() {
  unhidden = unhidden.filter(({ shownTo }) => shownTo === apiKey());
  return unhidden
    .toReversed()
    .map(({ made }) => html`<${OneSecret} key=${made.id} made=${made} />`);
}

function OneSecret({ made }) {
  const element = useRef();
  useEffect(() => element.current.querySelector("button").focus(), []);
  function hide() {
    unhidden = unhidden.filter((one) => one.made !== made);
    redraw();
  }
  return html`<div class="secret stack" ref=${element}>
    <${Panel} title="The secret of ${made.name}" code=${made.key}>
      <p>Copy it now. The server keeps only its hash, so it cannot be shown again.</p>
      <div class="actions"><${Button} onPress=${hide}>Hide it<//></div>
    <//>
    <${Notices} list=${made.notices} />
  </div>`;
}
