// The controls for a regression's terms: a tick and a shape for each column, their interactions,
// and the groupings that have random effects.

import { Button, Check, Group, Menu, Select } from "../parts/controls.js";
import { isNumeric } from "../parts/datasets.js";
import { Columns } from "../parts/generated.js";
import { html } from "../parts/ui.js";
import { columnOf } from "./regress-formula.js";

const SHAPES = {
  quadratic: { degree: 2 },
  cubic: { degree: 3 },
  "spline, 3 df": { spline: 3 },
  "spline, 5 df": { spline: 5 },
  log: { transform: "log" },
  "z-score": { standardize: true },
  category: { categorical: true },
};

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

// `row(item, change, at)` makes the controls of one item of the list `value`.
export function List({ label, noun, hint, value = [], onValue, row, children: adder }) {
  const change = (at) => (item) => onValue(value.with(at, item));
  const drop = (at) => onValue(value.length > 1 ? value.toSpliced(at, 1) : undefined);
  const one = (item, at) =>
    html`<div class="nested" role="group" aria-label="${noun} ${at + 1}">
      ${row(item, change(at), at)}
      <${Button} onPress=${() => drop(at)}>Remove<//>
    </div>`;
  return html`<${Group} label=${label} hint=${hint}>${value.map(one)}${adder}<//>`;
}

// `columns` are the ticked ones.
export function Interactions({ columns, value = [], onValue }) {
  if (columns.length < 2 && !value.length) return null;
  const row = (names, change) =>
    html`<div class="row">
      ${names.map(
        (name, at) =>
          html`<${Menu} label=${at ? "times" : "Predictor"} value=${name}
            choices=${columns.filter((one) => one === name || !names.includes(one))}
            onValue=${(one) => change(names.with(at, one))} />`,
      )}
    </div>`;
  const add = () => onValue([...value, columns.slice(0, 2)]);
  return html`<${List} label="Interactions" noun="Interaction" value=${value} onValue=${onValue} row=${row}>
    <${Button} off=${columns.length < 2} onPress=${add}>Add an interaction<//>
  <//>`;
}

// `slopes` are the columns whose slopes may vary between groups.
export function Groupings({ columns, slopes, value = [], onValue }) {
  function row(grouping, change) {
    const { group, within } = grouping;
    const field = (name) => ({
      value: grouping[name],
      onValue: (one) => change({ ...grouping, [name]: one || undefined }),
    });
    const hasSlopes = grouping.slopes?.length > 0;
    const others = columns.filter((one) => one !== group);
    const varying = slopes.filter((one) => one !== group && one !== within);
    return html`
      <div class="row">
        <${Menu} label="Groups" choices=${columns} ...${field("group")} />
        <${Menu} label="Nested in" choices=${[[undefined, "Nothing"], ...others]} ...${field("within")} />
      </div>
      ${(varying.length > 0 || hasSlopes) && html`<${Columns} label="Slopes that vary" columns=${varying} ...${field("slopes")} />`}
      ${hasSlopes && html`<${Check} label="Uncorrelated" ...${field("uncorrelated")} />`}
    `;
  }
  return html`<${List} label="Random effects" noun="Grouping" value=${value} onValue=${onValue} row=${row}
    hint=${!value.length && "For rows that come in groups, such as subjects or schools."}>
    <${Button} onPress=${() => onValue([...value, {}])}>Add a grouping<//>
  <//>`;
}
