// The control for a regression's `predictors`: a tick for each column, and a shape for numbers.

import { Check, Group, Select } from "../parts/controls.js";
import { isNumeric } from "../parts/datasets.js";
import { html } from "../parts/ui.js";

const SHAPES = {
  quadratic: { degree: 2 },
  cubic: { degree: 3 },
  log: { transform: "log" },
  category: { categorical: true },
};

export const columnOf = (predictor) => predictor.column ?? predictor;

export function Predictors({ dataset, response, value = [], onValue }) {
  const columns = (dataset?.columns ?? []).filter(({ name }) => name !== response);
  // A link may name a predictor that is not one of these columns. It is listed, to be unticked.
  const others = value.filter((one) => !columns.some(({ name }) => name === columnOf(one)));

  function row(column) {
    const { name } = column;
    const at = value.findIndex((one) => columnOf(one) === name);
    const change = (term) => onValue(at < 0 ? [...value, term] : value.with(at, term));
    const shapes = Object.entries(SHAPES).map(([title, how]) => [{ column: name, ...how }, title]);
    return html`<div key=${name}>
      <${Check} label=${name} value=${at >= 0}
        onValue=${(on) => (on ? change(name) : onValue(value.toSpliced(at, 1)))} />
      ${
        isNumeric(column)
          ? html`<${Select} aria-label="Shape of ${name}" choices=${[[name, "linear"], ...shapes]}
            value=${value[at] ?? name} onValue=${change} />`
          : html`<small>${column.type}</small>`
      }
    </div>`;
  }

  const other = (one) =>
    html`<div>
      <${Check} label=${typeof one === "string" ? one : JSON.stringify(one)} value
        onValue=${() => onValue(value.filter((term) => term !== one))} />
    </div>`;
  return html`<${Group} label="Predictors">
    <div class="predictors">${others.map(other)}${columns.map(row)}</div>
  <//>`;
}
