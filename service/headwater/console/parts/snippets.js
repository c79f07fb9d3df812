// A view's calls, written as curl and as Python. A call also has `python`, its lines for the
// client, and may have `output`, a file for curl to write.

import { ROOT, addressOf, apiKey, methodOf } from "./api.js";
import { button } from "./controls.js";
import { html } from "./dom.js";

export class Snippets {
  #curl = html("code");
  #python = html("code");
  element = html(
    "section.snippets",
    { "aria-label": "The call", hidden: true },
    panel("curl", this.#curl),
    panel("Python", this.#python),
  );

  show(...calls) {
    this.element.hidden = !calls.length;
    this.#curl.textContent = calls.map(curl).join("\n\n");
    this.#python.textContent = [...preamble(), "", ...calls.flatMap((c) => c.python)].join("\n");
  }
}

function panel(title, code) {
  const copy = button("Copy", async () => {
    getSelection().selectAllChildren(code);
    if (!navigator.clipboard) return; // unavailable over plain HTTP: leave the text selected
    await navigator.clipboard.writeText(code.textContent);
    copy.textContent = "Copied";
    setTimeout(() => (copy.textContent = "Copy"), 1500);
  });
  const text = html("pre", { tabindex: 0, role: "group", "aria-label": title }, code);
  return html("div.card", html("div.titled", html("h2", title), copy), text);
}

const quote = (word) =>
  /^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`;

// The API key is never shown, since the screen may be shared.
function curl(call) {
  const method = methodOf(call);
  const implied = method === methodOf({ ...call, method: null });
  const lines = [
    `curl -sS ${implied ? "" : `-X ${method} `}${quote(addressOf(call))}`,
    apiKey() && '-H "Authorization: Bearer $HEADWATER_API_KEY"',
    call.accept && `-H 'Accept: ${call.accept}'`,
    call.body && "-H 'Content-Type: application/json'",
    call.body && `-d ${quote(literal(call.body, JSON.stringify))}`,
    call.file && `--data-binary ${quote(`@./${call.file.name}`)}`,
    call.output && `-o ${quote(call.output)}`,
  ];
  return lines.filter(Boolean).join(" \\\n  ");
}

function preamble() {
  const url = python(ROOT.slice(0, -1));
  const keyed = `client = Client(${url}, api_key=os.environ["HEADWATER_API_KEY"])`;
  return apiKey()
    ? ["import os", "from headwater import Client", "", keyed]
    : ["from headwater import Client", "", `client = Client(${url})`];
}

function literal(value, scalar) {
  if (Array.isArray(value)) return `[${value.map((item) => literal(item, scalar)).join(", ")}]`;
  if (value?.constructor !== Object) return scalar(value);
  const pairs = given(value).map(([name, item]) => `${scalar(name)}: ${literal(item, scalar)}`);
  return `{${pairs.join(", ")}}`;
}

const given = (fields) => Object.entries(fields).filter(([, value]) => value !== undefined);
const CONSTANTS = new Map([
  [true, "True"],
  [false, "False"],
  [null, "None"],
]);

// JSON's strings and numbers are also Python's.
export const python = (value) => literal(value, (one) => CONSTANTS.get(one) ?? JSON.stringify(one));

export function pythonCall(callee, fields, ...positional) {
  const named = given(fields).map(([name, value]) => `${name}=${python(value)}`);
  const all = [...positional.map(python), ...named];
  const line = `${callee}(${all.join(", ")})`;
  return line.length <= 64 ? line : `${callee}(\n${all.map((one) => `    ${one},\n`).join("")})`;
}
