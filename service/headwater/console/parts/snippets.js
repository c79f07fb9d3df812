// A view's calls, written as curl and as Python from the objects that are sent. For this a call has:
//   python  the client's method and its positional arguments: ["fit = client.fit"]. Its keyword
//           arguments are the call's body and query
//   then    further lines of Python, if any
//   output  a file for curl to write, if the reply is not JSON

import { ROOT, addressOf, apiKey, methodOf } from "./api.js";
import { Button } from "./controls.js";
import { html, useRef, useState } from "./ui.js";

export const Snippets = ({ calls, label = "The call" }) =>
  calls.length > 0 &&
  html`<section class="snippets" aria-label=${label}>
    <${Panel} title="curl" code=${calls.map(curl).join("\n\n")} />
    <${Panel} title="Python" code=${[preamble(), ...calls.map(python)].join("\n\n")} />
  </section>`;

export function Panel({ title, code, children }) {
  const text = useRef();
  const [copied, setCopied] = useState();
  async function copy() {
    getSelection().selectAllChildren(text.current);
    if (!navigator.clipboard) return; // unavailable over plain HTTP: leave the text selected
    await navigator.clipboard.writeText(code);
    setCopied(code);
  }
  return html`<div class="card">
    <div class="titled">
      <h2>${title}</h2>
      <${Button} onPress=${copy}>${copied === code ? "Copied" : "Copy"}<//>
    </div>
    <pre tabindex="0" role="group" aria-label=${title}><code ref=${text}>${code}</code></pre>
    ${children}
  </div>`;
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
    ...Object.entries(call.headers ?? {}).map((header) => `-H ${quote(header.join(": "))}`),
    call.accept && `-H 'Accept: ${call.accept}'`,
    call.body && "-H 'Content-Type: application/json'",
    call.body && `-d ${quote(literal(call.body, JSON.stringify))}`,
    call.file && `--data-binary ${quote(`@./${call.file.name}`)}`,
    call.output && `-o ${quote(call.output)}`,
  ];
  return lines.filter(Boolean).join(" \\\n  ");
}

function preamble() {
  const url = inPython(ROOT.slice(0, -1));
  const key = apiKey() && ', api_key=os.environ["HEADWATER_API_KEY"]';
  return `${key && "import os\n"}from headwater import Client\n\nclient = Client(${url}${key})`;
}

function python({ python: [callee, ...positional], body, query, then = [] }) {
  const named = given({ ...body, ...query }).map(([name, value]) => `${name}=${inPython(value)}`);
  const all = [...positional.map(inPython), ...named];
  const line = `${callee}(${all.join(", ")})`;
  const long = `${callee}(\n${all.map((one) => `    ${one},\n`).join("")})`;
  return [line.length <= 64 ? line : long, ...then].join("\n");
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
const inPython = (value) => literal(value, (one) => CONSTANTS.get(one) ?? JSON.stringify(one));
