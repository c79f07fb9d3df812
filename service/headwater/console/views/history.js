// History: who changed or deleted what, newest first.

import { Card, empty, link, links, table } from "../parts/display.js";
import { Options, makeForm } from "../parts/forms.js";
import { Frame } from "../parts/frame.js";
import { hasRole } from "../parts/identity.js";
import { time } from "../parts/numbers.js";
import { Result } from "../parts/result.js";
import { titleOf } from "../parts/schema.js";
import { useStored } from "../parts/tasks.js";
import { html } from "../parts/ui.js";

export const view = { title: "History", component: History, tab: "Team" };

const PAGE = 50;
const COLUMNS = [
  ["When", ({ created }) => time(created), "quiet"],
  ["Key", ({ key }) => key, "words"],
  [
    "Action",
    ({ action, job }) => [titleOf(action), job && [" ", link("by a job", "jobs", { job })]],
    "words",
  ],
  ["Of", subject, "words"],
  ["Change", change, "words"],
];

function subject({ model, version, subject: id, before, after }) {
  const name = (after ?? before)?.name ?? id;
  if (id?.startsWith("key_") && hasRole("admin")) return link(name, "keys", { id });
  if (!model) return name ?? "–";
  return link(version ? `${model}@${version}` : model, "history", { model });
}

// A line for each value that differs.
function change({ before, after }) {
  const write = (value) =>
    typeof value === "string" ? value : JSON.stringify(value ?? "none").replaceAll('"', "");
  const lines = Object.keys({ ...before, ...after }).flatMap((name) => {
    const values = [before, after].filter((side) => side && name in side).map((side) => side[name]);
    const [first, second] = values.map(write);
    if (first === second || values.every((value) => value == null)) return [];
    const text = (one) => (name === "expires" && one ? time(one) : write(one));
    return html`<span class="below">${name.replaceAll("_", " ")}: ${values.map(text).join(" → ")}</span>`;
  });
  return lines.length ? lines : "–";
}

function History({ choices, set }) {
  const { cursor, ...filters } = choices;
  const view = { choices, set: (changes) => set({ ...changes, cursor: undefined }) };
  const form = makeForm("GET /v1/history", view, { omit: ["limit", "cursor"] });
  const call = {
    path: "v1/history",
    query: { ...form.values, limit: PAGE, cursor },
    python: ["history = client.history"],
    then: ["print(history)"],
  };
  const show = ({ data, next_cursor: next }) =>
    html`<${Card} title="Changes and deletions" aside="No entry holds a text or a secret">
      ${data.length ? table("History", COLUMNS, data, { stacks: true }) : empty("Nothing is recorded.")}
      ${links(cursor && link("Newest", "history", filters), next && link("Older", "history", { ...filters, cursor: next }))}
    <//>`;
  // The client pages by itself, and takes no cursor.
  return html`<${Frame} title="History" lede="See who changed a live version, a key or a setting, and what was deleted."
    controls=${html`<${Options} form=${form} names=${Object.keys(form.fields)} />`} calls=${[!cursor && call]}>
    <${Result} task=${useStored(call)} doing="Reading the history" form=${form}>${show}<//>
  <//>`;
}
