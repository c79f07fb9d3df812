// A table for a paper: stored fits side by side, with the user's headings and names for terms.

import { json, modelPath } from "../parts/api.js";
import { Fold, Group, Menu, Text } from "../parts/controls.js";
import { Card, empty } from "../parts/display.js";
import { Option, Options, makeForm, within } from "../parts/forms.js";
import { newestFirst, useModels } from "../parts/models.js";
import { Result } from "../parts/result.js";
import { Snippets } from "../parts/snippets.js";
import { useCall, useStored, useTask } from "../parts/tasks.js";
import { html } from "../parts/ui.js";
import { List } from "./regress-predictors.js";
import { referenceOf, storedFitCall } from "./regress-result.js";

const FORMATS = { text: "Plain text", markdown: "Markdown", latex: "LaTeX" };
const EXTENSIONS = { text: "txt", markdown: "md", latex: "tex" };
const MOST_NAMES = 100;

// The address holds the table's `fits`, each {model, title?}. It starts with `stored`, if given.
export function PaperTable({ view, stored }) {
  const own = within(view, "table");
  const fits = own.choices.fits ?? (stored ? [{ model: referenceOf(stored) }] : []);
  const models = fits.map(({ model }) => model);
  const titles = fits.some(({ title }) => title)
    ? fits.map((one) => one.title ?? one.model)
    : undefined;
  const list = () =>
    html`<${Fits} value=${fits} onValue=${(all = []) => own.set({ fits: all })} />`;
  const form = makeForm("POST /v1/regressions/report", own, {
    main: {
      models: list,
      titles: list,
      format: { names: FORMATS },
      digits: { hint: "" },
      caption: { hint: "" },
      rename: (props) => html`<${Renaming} models=${models} ...${props} />`,
    },
  });
  const call = models.length > 0 && {
    path: "v1/regressions/report",
    body: { ...form.values, models, titles },
    python: ["table = client.regression_table"],
    then: ["print(table)"],
  };
  const task = useStored(call);
  return html`
    <${Card} title="Table for a paper">
      <${Option} form=${form} name="models" />
      <div class="fields"><${Options} form=${form} names=${["format", "digits", "caption"]} /></div>
      ${call && html`<${Fold} title="Rename terms" startsOpen=${Boolean(form.values.rename)}><${Option} form=${form} name="rename" /><//>`}
      <${Result} task=${task} doing="Setting the table" form=${form}>
        ${(reply) => html`<${Report} name="table" ...${reply} />`}
      <//>
      ${!call && empty("A table is of stored fits. Store this one under “Keep this fit”, or add one.")}
    <//>
    <${Snippets} calls=${call ? [call] : []} />
  `;
}

// Its lines are not wrapped, since their columns are aligned.
export const Report = ({ name, format, report }) => html`
  <pre tabindex="0" role="group" aria-label="The table" style=${{ whiteSpace: "pre", maxHeight: "none" }}>${report}</pre>
  <p class="links">
    <a download="${name}.${EXTENSIONS[format]}" href="data:text/plain;charset=utf-8,${encodeURIComponent(report)}">Download the table</a>
  </p>
`;

function Fits({ value, onValue }) {
  const stored = useModels().filter(({ kind }) => kind === "regression");
  const choices = stored.map(({ id, version }) => [referenceOf({ model: id, version }), id]);
  const row = (fit, change) =>
    html`<div class="row">
      <${VersionMenu} value=${fit.model} onValue=${(model) => change({ ...fit, model })} />
      <${Text} label="Heading" value=${fit.title} placeholder=${fit.model}
        onValue=${(title) => change({ ...fit, title: title || undefined })} />
    </div>`;
  return html`<${List} label="Fits" noun="Fit" value=${value} onValue=${onValue} row=${row}>
    <div class="inline">
      <${Menu} label="Add a stored fit" choices=${choices} onValue=${(model) => onValue([...value, { model }])} />
    </div>
  <//>`;
}

function VersionMenu({ value, onValue }) {
  const [model] = value.split("@");
  const versions = useCall({ path: modelPath(model) }).data?.versions ?? [];
  const choices = newestFirst(versions).map(({ version, record }) => {
    const reference = referenceOf({ model, version });
    return [reference, `${reference}: ${record.formula}`];
  });
  return html`<${Menu} label="Version" value=${value} choices=${choices} onValue=${onValue} />`;
}

// A category's own name comes before its levels, since renaming it renames them all.
const namesIn = (fit) => [
  fit.response,
  ...fit.coefficients.flatMap(({ term, column, level }) =>
    level != null && Object.hasOwn(fit.inputs, column) && term === `${column}[${level}]`
      ? [column, term]
      : [term],
  ),
  ...(fit.thresholds ?? []).map(({ term }) => term),
  ...Object.keys(fit.group_counts ?? {}),
];

function Renaming({ models, value = {}, onValue }) {
  const read = (signal) => Promise.all(models.map((one) => json(storedFitCall(one), signal)));
  const found = useTask(read, models).data?.flatMap(namesIn) ?? [];
  const names = new Set([...[...new Set(found)].slice(0, MOST_NAMES), ...Object.keys(value)]);
  function field(name) {
    function change(text) {
      const given = Object.entries({ ...value, [name]: text }).filter(([, one]) => one);
      onValue(given.length ? Object.fromEntries(given) : undefined);
    }
    return html`<${Text} key=${name} label=${name} value=${Object.hasOwn(value, name) ? value[name] : ""} onValue=${change} />`;
  }
  return html`<${Group} label="New names" hint="A column's new name is also used in its interactions.">
    <div class="fields">${[...names].map(field)}</div>
  <//>`;
}
