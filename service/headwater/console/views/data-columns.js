// A data set's columns: a line that sums up each, and a plot of any.

import { datasetPath } from "../parts/api.js";
import { Button, Menu } from "../parts/controls.js";
import { isNumeric, nameOf } from "../parts/datasets.js";
import { Card, clipped, table } from "../parts/display.js";
import { MoreOptions, Options, makeForm } from "../parts/forms.js";
import { number } from "../parts/numbers.js";
import { Picture, TYPES } from "../parts/picture.js";
import { html } from "../parts/ui.js";

export function columnTable({ columns }, plot) {
  function choose(name) {
    plot(name);
    document.querySelector(".distribution select").focus();
  }
  const numeric = (name) => (column) => (isNumeric(column) ? number(column[name]) : "");
  return table(
    "Columns",
    [
      ["Column", ({ name }) => html`<${Button} onPress=${() => choose(name)}>${name}<//>`, "link"],
      ["Type", ({ type }) => type, "quiet"],
      ["Missing", ({ missing }) => number(missing)],
      ["Distinct", ({ distinct }) => number(distinct)],
      ["Mean", numeric("mean")],
      ["SD", numeric("sd")],
      ["Values", (column) => (column.median == null ? levels(column) : spread(column)), "words"],
    ],
    columns,
  );
}

const levels = ({ levels }) =>
  clipped((levels ?? []).map(({ value, count }) => `${value} (${count})`).join(", "));

// A box plot the height of a line, between the least and the greatest value.
function spread({ min, q1, median, q3, max }) {
  const x = (value) => 1 + (98 * (value / 2 - min / 2)) / (max / 2 - min / 2 || 1);
  const label = `Quartiles ${[q1, median, q3].map((value) => number(value)).join(", ")}`;
  return html`<span class="spread" title=${label}>
    <span>${number(min)}</span>
    <svg viewBox="0 0 100 12" role="img" aria-label=${label}>
      <path d="M1 6H99" />
      <rect x=${x(q1)} width=${x(q3) - x(q1)} y="1" height="10" rx="1" />
      <path d="M${x(median)} 1V11" />
    </svg>
    ${number(max)}
  </span>`;
}

export function plotOf(dataset, view) {
  const names = dataset.columns.map(nameOf);
  const form = makeForm("GET /v1/datasets/{id}/plot", view, {
    dataset,
    defaults: { column: names[0] },
    omit: ["format"],
    main: {
      column: (props) => html`<${Menu} label="Column" choices=${names} ...${props} />`,
      plot: { hint: "" },
      by: { label: "Group by", hint: "" },
    },
  });
  const call = {
    path: `${datasetPath(dataset.id)}/plot`,
    query: form.values,
    accept: TYPES.svg,
    output: "plot.svg",
    python: ["svg = client.plot_dataset", dataset.id],
    then: ['with open("plot.svg", "wb") as file:', "    file.write(svg)"],
  };
  return { form, call };
}

export const Distribution = ({ form, call }) =>
  html`<${Card} title="Distribution">
    <div class="row distribution"><${Options} form=${form} names=${["column", "plot", "by"]} /></div>
    <${MoreOptions} form=${form} title="More plot options" />
    <${Picture} call=${call} form=${form} description="The distribution of ${form.values.column}" />
  <//>`;
