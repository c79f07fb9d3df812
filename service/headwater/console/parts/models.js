// Choosing among the served models.

import { Menu } from "./controls.js";
import { link } from "./display.js";
import { hasRole, useManages } from "./identity.js";
import { useStored } from "./tasks.js";
import { html } from "./ui.js";

export const MODEL_LIST = { path: "v1/models" };

// The control of a request's `promote`.
export const PROMOTE = {
  label: "Go live",
  names: { if_better: "If it is no worse", always: "Always", never: "Never" },
  hint: "",
};

export const useModels = () => useStored(MODEL_LIST).data?.data ?? [];

export const ofKind =
  (...kinds) =>
  ({ kind }) =>
    kinds.includes(kind);

// `suits(model)` says which to offer. One whose kind the server does not know yet is offered too.
// With `managed`, only those are offered that this key may change.
export function ModelMenu({ label = "Model", suits, managed, others = [], ...props }) {
  const manages = useManages();
  const names = useModels()
    .filter((one) => (!one.kind || suits(one)) && (!managed || manages(one.id)))
    .map(({ id }) => id);
  return html`<${Menu} label=${label} ...${props} choices=${[...others, ...names]} />`;
}

// For an admin, a sentence that links to the import of a well-known model.
export const offerImport = (name, source) =>
  hasRole("admin") && [
    " To try ",
    source,
    ", ",
    link("import it", "models", { import: { name, source } }),
    ".",
  ];

export const newestFirst = (versions) => versions.toSorted((a, b) => b.version - a.version);
export const datasetOf = ({ record }) => record.data?.dataset ?? record.dataset;
