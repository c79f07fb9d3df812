// Keys: an admin makes, limits and revokes them. Any other key sees its own limits.

import { Check } from "../parts/controls.js";
import { Card, empty, link, table } from "../parts/display.js";
import { Frame } from "../parts/frame.js";
import { ME, hasRole, me } from "../parts/identity.js";
import { time } from "../parts/numbers.js";
import { Result } from "../parts/result.js";
import { titleOf } from "../parts/schema.js";
import { useStored } from "../parts/tasks.js";
import { html } from "../parts/ui.js";
import { KeyCard, OneKey, limitsOf } from "./keys-detail.js";
import { Secret, useNewKey } from "./keys-new.js";

export const view = { title: "Keys", component: Keys, role: "inference", tab: "Team" };

function Keys(view) {
  if (!hasRole("admin")) return html`<${OwnKey} />`;
  return view.choices.id
    ? html`<${OneKey} key=${view.choices.id} ...${view} />`
    : html`<${AllKeys} ...${view} />`;
}

function OwnKey() {
  const call = { ...ME, python: ["me = client.me"], then: ["print(me)"] };
  return html`<${Frame} title="Keys" lede="See what your key may do." calls=${[call]}
    controls=${html`<small>Only an admin can make keys, or change their limits.</small>`}>
    <${Result} task=${useStored(call)} doing="Reading">${(one) => html`<${KeyCard} of=${one} />`}<//>
  <//>`;
}

const COLUMNS = [
  ["Name", ({ id, name }) => link(name, "keys", { id }), "words"],
  ["Role", ({ role }) => titleOf(role), "words"],
  [
    "Status",
    ({ id, status }) => titleOf(status) + (id === me().id ? ", in use here" : ""),
    "words",
  ],
  [
    "Limits",
    (key) =>
      limitsOf(key)
        .map((limit) => limit.join(": "))
        .join("; ") || "None",
    "words",
  ],
  ["Made", ({ created }) => time(created), "quiet"],
];

function AllKeys({ choices, set }) {
  const { revoked } = choices;
  const listing = {
    path: "v1/keys",
    query: { revoked },
    python: ["keys = client.keys"],
    then: ["print(*keys, sep='\\n')"],
  };
  const making = useNewKey({ choices, set });
  const show = ({ data }) =>
    html`<${Card} title="Named keys" aside="The keys in the server's settings are not listed">
      ${data.length ? table("Keys", COLUMNS, data, { stacks: true }) : empty("There is none yet.")}
      <${Check} label="Show revoked keys" value=${revoked} onValue=${(on) => set({ revoked: on || undefined })} />
    <//>`;
  return html`<${Frame} title="Keys" lede="Give each person and program a key of its own."
    controls=${making.controls} calls=${[making.call, listing]}>
    ${!me().key_required && html`<p class="note">This server has no key, so anyone who reaches it can do everything. Its first key must be an admin's.</p>`}
    ${making.failure}
    <${Secret} />
    <${Result} task=${useStored(listing)} doing="Listing the keys">${show}<//>
  <//>`;
}
