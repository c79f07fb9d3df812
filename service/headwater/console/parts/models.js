// Choosing among the served models.

import { Menu } from "./controls.js";
import { useStored } from "./tasks.js";
import { html } from "./ui.js";

export const MODEL_LIST = { path: "v1/models" };

export const useModels = () => useStored(MODEL_LIST).data?.data ?? [];

export const ofKind =
  (...kinds) =>
  ({ kind }) =>
    kinds.includes(kind);

// `suits(model)` says which to offer. One whose kind the server does not know yet is offered too.
export function ModelMenu({ label = "Model", suits, others = [], ...props }) {
  const names = useModels()
    .filter((one) => !one.kind || suits(one))
    .map(({ id }) => id);
  return html`<${Menu} label=${label} ...${props} choices=${[...others, ...names]} />`;
}

export const newestFirst = (versions) => versions.toSorted((a, b) => b.version - a.version);
export const datasetOf = ({ record }) => record.data?.dataset ?? record.dataset;
