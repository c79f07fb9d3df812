// The form of a key's limits, for making a key and for changing one.

import { Text } from "../parts/controls.js";
import { makeForm } from "../parts/forms.js";
import { html } from "../parts/ui.js";

const CONTROLS = {
  models: { label: "Only these models", hint: "In any version. With none, it may call them all." },
  expires: ({ value, onValue }) =>
    html`<${Text} live type="datetime-local" label="Expires" hint="In your time zone." value=${localTime(value)}
      onValue=${(text) => onValue(text || undefined, true)} />`,
  requests_per_minute: { label: "Requests a minute" },
  max_jobs: { label: "Jobs at once", hint: "Queued or running." },
  max_storage_mb: {
    label: "Storage, in MiB",
    hint: "Its data sets, versions and labels together.",
  },
};
const ONLY_FOR = { models: "inference", max_jobs: "member", max_storage_mb: "member" };

// The form has only the `limits` that a key of this role can have.
export function limitsForm(route, view, role, { defaults, main }) {
  const omit = Object.keys(ONLY_FOR).filter((name) => ONLY_FOR[name] !== role);
  const form = makeForm(route, view, { defaults, omit, main: { ...main, ...CONTROLS } });
  return { ...form, limits: Object.keys(CONTROLS).filter((name) => name in form.fields) };
}

// The control gives a time without a zone, which the server would take for UTC.
export const withSeconds = ({ expires, ...rest }) => ({
  ...rest,
  expires: typeof expires === "string" ? Date.parse(expires) / 1000 || expires : expires,
});

function localTime(value) {
  if (typeof value !== "number") return value ?? "";
  const date = new Date(1000 * value);
  return new Date(date - 60_000 * date.getTimezoneOffset()).toISOString().slice(0, 16);
}
