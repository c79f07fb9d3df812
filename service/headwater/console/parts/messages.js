// Errors and notices. Under each are the controls for the options that it names.

import { apiKey } from "./api.js";
import { Button, withCode } from "./controls.js";
import { Options } from "./forms.js";
import { describe, wordsWithin } from "./schema.js";
import { html, useEffect } from "./ui.js";

// A message names a field by its `param`; in backticks, as `decimal=point` or `penalty.type`; by
// advice, as "set overflow"; or by a word that is no ordinary one, as top_k or the value HC1.
// A name in backticks after "column" is the user's own.
export function optionsNamed({ message, param }, fields) {
  const quoted = [...message.matchAll(/(column )?`\??([^`]*)`/gi)].filter((found) => !found[1]);
  const prose = message.replace(/`[^`]*`/g, "…");
  const bare = prose.match(/(?<=\b(set|send|pass|lower|raise|give|with) )\w+|\w+_\w+/gi) ?? [];
  const paths = [param ?? "", ...quoted.map((found) => found[2]), ...bare];
  const names = paths.map((path) => path.match(/^\w*/)[0]);
  const words = message.match(/\b[A-Z]+\d\b/g) ?? [];
  const takesWord = (name) => wordsWithin(fields[name]).some((one) => words.includes(one));
  return Object.keys(fields).filter((name) => names.includes(name) || takesWord(name));
}

function remedies(said, form, taken = []) {
  if (!form) return [];
  const names = optionsNamed(said, form.fields).filter((name) => !taken.includes(name));
  const own = html`<div class="remedy" role="group" aria-label="Options that it names">
    <${Options} form=${form} names=${names} />
    ${form.footer}
  </div>`;
  return [
    ...(names.length ? [own] : []),
    ...remedies(said, form.related, Object.keys(form.fields)),
  ];
}

// A notice names `dataset` only to say where something was found.
export const Notices = ({ list, form }) =>
  list?.length > 0 &&
  html`<ul class="notices" aria-label="Notices">
    ${list.map(
      (one) =>
        html`<li key=${one.code}><p>${withCode(one.message)}</p>${remedies(one, form, ["dataset"])}</li>`,
    )}
  </ul>`;

function wording({ status, code, message, param }, form) {
  if (status === 401 && !["key_revoked", "key_expired"].includes(code)) {
    return apiKey() ? "The server does not accept this API key." : "This server needs an API key.";
  }
  const field = form?.fields[param];
  if (!field) return message;
  const rule = describe(field).open.find(({ pattern }) => pattern)?.description;
  return message.replace(
    /String should match pattern '.*'\./,
    rule ?? "This is not a valid value.",
  );
}

// `retry` is offered where it can help: if the failure may pass, or if `again` is given and there
// are options to change first. `again` is then the button's text.
export function Failure({ error, form, retry, again }) {
  const isBug = error instanceof Error && error.status === undefined;
  useEffect(() => void (isBug && console.error(error)), [error]);
  if (!error) return null;
  const controls = remedies(error, form);
  const text = error.isTransient || isBug ? "Try again" : controls.length > 0 && again;
  const enterKey = () => document.querySelector("#key").select();
  return html`<div class="error">
    <p role="alert">${withCode(wording(error, form))}</p>
    ${controls}
    ${
      [401, 403].includes(error.status) &&
      !error.param &&
      html`<${Button} onPress=${enterKey}>Enter a key<//>`
    }
    ${retry && text && html`<${Button} onPress=${retry}>${text}<//>`}
  </div>`;
}

// The failure of an action that has no options.
export const ActionFailure = ({ action }) =>
  html`<${Failure} error=${action.error} retry=${action.retry} />`;
