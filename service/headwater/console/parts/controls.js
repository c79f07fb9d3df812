// Form controls. Each takes a `label`, a `value`, and `onValue` to call with a new one.

import { html, useId, useState } from "./ui.js";

// The API's messages and descriptions put the names of fields between backticks.
export const withCode = (text) =>
  text.split(/`([^`]+)`/).map((part, at) => (at % 2 ? html`<code>${part}</code>` : part));

// `children` makes the control from the attributes that tie it to its label and hint.
export function Field({ label, hint, children: control }) {
  const id = useId();
  return html`<div class="field">
    <label for=${id}>${label}</label>
    ${control({ id, "aria-describedby": hint ? `${id}-hint` : undefined })}
    ${hint && html`<small id="${id}-hint">${withCode(hint)}</small>`}
  </div>`;
}

export const Group = ({ label, hint, children }) =>
  html`<fieldset class="group">
    <legend>${label}</legend>
    ${children}
    ${hint && html`<small>${withCode(hint)}</small>`}
  </fieldset>`;

// `choices` are values, or [value, text] pairs. A value that is not among them is shown as it is,
// so that the menu never seems to hold another choice than the one that is in force.
export function Select({ choices, value, onValue, ...attributes }) {
  const pairs = choices.map((one) => (Array.isArray(one) ? one : [one, String(one)]));
  const keyOf = (one) => (typeof one === "string" ? one : (JSON.stringify(one) ?? ""));
  const find = (key) => pairs.find(([one]) => keyOf(one) === key);
  if (!find(keyOf(value))) pairs.unshift([value, value == null ? "Choose…" : keyOf(value)]);
  const onChange = ({ target }) => onValue(find(target.value)[0]);
  return html`<select ...${attributes} value=${keyOf(value)} onChange=${onChange}>
    ${pairs.map(([one, text]) => html`<option value=${keyOf(one)}>${text}</option>`)}
  </select>`;
}

export const Menu = ({ label, hint, ...select }) =>
  html`<${Field} label=${label} hint=${hint}>
    ${(tie) => html`<${Select} ...${tie} ...${select} />`}
  <//>`;

// A text is given to `onValue` once it is finished, by Enter or by leaving the field. With `live`
// it is given at each key. With `rows` it may have several lines.
export function Text({ label, hint, value = "", onValue, live, suggestions = [], ...attributes }) {
  const [draft, setDraft] = useState();
  const onInput = ({ target }) => (live ? onValue : setDraft)(target.value);
  function finish() {
    if (draft !== undefined) onValue(draft);
    setDraft(undefined);
  }
  const control = (tie) => {
    const list = suggestions.length ? `${tie.id}-list` : undefined;
    const all = { ...tie, ...attributes, list, onInput, onChange: finish, onBlur: finish };
    return html`
      <${attributes.rows ? "textarea" : "input"}
        ...${all} value=${draft ?? value} dir="auto" spellcheck=${false} autocomplete="off" />
      ${list && html`<datalist id=${list}>${suggestions.map((one) => html`<option value=${one} />`)}<//>`}
    `;
  };
  return html`<${Field} label=${label} hint=${hint}>${control}<//>`;
}

export function Check({ label, hint, value, onValue }) {
  const id = useId();
  return html`<div class="checked">
    <label class="check">
      <input type="checkbox" checked=${Boolean(value)} aria-describedby=${hint ? id : undefined}
        onChange=${({ target }) => onValue(target.checked)} />
      <span>${label}</span>
    </label>
    ${hint && html`<small id=${id}>${withCode(hint)}</small>`}
  </div>`;
}

// The second click of a double click is ignored, unless the button `repeats`. One that is `off`
// is not `disabled`, which would drop the keyboard's focus.
export function Button({ onPress, off, repeats, children, ...attributes }) {
  const onClick = ({ detail }) => !off && (repeats || detail < 2) && onPress();
  return html`<button type="button" ...${attributes} aria-disabled=${off || undefined}
    onClick=${onClick}>${children}</button>`;
}

// What is inside is built only while it is open.
export function Fold({ title, startsOpen = false, children }) {
  const [open, setOpen] = useState(startsOpen);
  return html`<details open=${open} onToggle=${({ target }) => setOpen(target.open)}>
    <summary>${title}</summary>
    ${open && children}
  </details>`;
}

// `items` maps a button's text to what it passes to `use`.
export const Chips = ({ label, title, items, use }) =>
  html`<div class="chips" role="group" aria-label=${label}>
    <span>${title}</span>
    ${Object.entries(items).map(
      ([text, one]) => html`<${Button} onPress=${() => use(one)}>${text}<//>`,
    )}
  </div>`;
