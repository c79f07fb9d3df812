// A form joins a route's fields to the user's choices. It gives the request, and a control for
// each field wherever one is wanted: in the view, under "More options" or beside a message.

import { Fold } from "./controls.js";
import { Generated } from "./generated.js";
import { fieldsOf } from "./schema.js";
import { html } from "./ui.js";

// Each of these is optional:
//   defaults  values that the view shows and sends until the user chooses others
//   omit      fields that the view sets itself, which get no control
//   main      the fields that the view places itself, each with {label, hint, names} for its
//             generated control, or with a function of {value, onValue} that makes another
//   dataset   the data set whose columns are offered
//   related   a form whose controls are offered for the options that this one lacks
//   footer    shown under this form's controls when they are beside a message
export function makeForm(route, { choices, set }, options = {}) {
  const { defaults = {}, omit = [], main = {}, dataset, ...rest } = options;
  const kept = Object.entries(fieldsOf(route)).filter(([name]) => !omit.includes(name));
  const valueOf = (name) => (choices[name] === undefined ? defaults[name] : choices[name]);
  const given = kept.map(([name]) => [name, valueOf(name)]).filter(([, one]) => one !== undefined);
  const columns = dataset?.columns.map(({ name }) => name);
  const values = Object.fromEntries(given);
  return { fields: Object.fromEntries(kept), values, choices, set, main, columns, ...rest };
}

// The choices of a view's second request, kept under one name in the address.
export function within({ choices, set }, name) {
  const own = choices[name] ?? {};
  return { choices: own, set: (changes) => set({ [name]: { ...own, ...changes } }) };
}

export function Option({ form, name }) {
  const onValue = (value, typing) => form.set({ [name]: value }, typing);
  const props = { value: form.values[name], onValue };
  const design = form.main[name];
  if (typeof design === "function") return design(props);
  return html`<${Generated} name=${name} schema=${form.fields[name]} columns=${form.columns}
    ...${design} ...${props} />`;
}

export const Options = ({ form, names }) =>
  names.map((name) => html`<${Option} key=${name} form=${form} name=${name} />`);

// Every field that is not among the form's `main` ones. The title names those that are set.
export function MoreOptions({ form, title = "More options", children }) {
  const names = Object.keys(form.fields).filter((name) => !(name in form.main));
  const chosen = names.filter((name) => form.choices[name] !== undefined);
  const summary = [title, chosen.length > 0 && html`<strong>: ${chosen.join(", ")}</strong>`];
  return (
    names.length > 0 &&
    html`<${Fold} title=${summary}><${Options} form=${form} names=${names} />${children}<//>`
  );
}
