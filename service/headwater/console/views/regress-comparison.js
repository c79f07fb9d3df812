// The fit on show against a baseline and other models, on the same rows and folds.

import { Button, Fold, Text } from "../parts/controls.js";
import { Card, table } from "../parts/display.js";
import { MoreOptions, Option, makeForm, within } from "../parts/forms.js";
import { Notices } from "../parts/messages.js";
import { count, fixed, number, pValue, range } from "../parts/numbers.js";
import { Result } from "../parts/result.js";
import { fieldsOf } from "../parts/schema.js";
import { Snippets } from "../parts/snippets.js";
import { useCall } from "../parts/tasks.js";
import { html, useState } from "../parts/ui.js";
import { baselineOf } from "./regress-formula.js";
import { Figure } from "./regress-pictures.js";
import { testOf } from "./regress-result.js";

const ROUTE = "POST /v1/regressions/compare";
const OWN = ["models", "validation", "confidence", "row_gains", "seed"]; // the rest are the fit's

// `form` and `formula` are those of the fit on show. With `onRequest` it waits for a button.
export function Comparison({ form: fitForm, formula: terms, onRequest }) {
  const formula = fitForm.values.intercept === false ? `${terms} - 1` : terms;
  const own = within(fitForm, "compare");
  const shared = Object.keys(fieldsOf(ROUTE)).filter((name) => !OWN.includes(name));
  const fromFit = (names) => Object.fromEntries(names.map((name) => [name, fitForm.values[name]]));
  const form = {
    ...makeForm(ROUTE, own, {
      defaults: { ...fromFit(OWN), models: [baselineOf(terms)] },
      omit: shared,
      related: fitForm,
      main: { models: formulaList },
    }),
    columns: fitForm.columns,
  };
  const formulas = [...new Set([...form.values.models, formula])];
  const models = formulas.map((one) => ({ formula: one }));
  const call = formulas.length > 1 && {
    path: "v1/regressions/compare",
    body: { ...fromFit(shared), ...form.values, models },
    python: ["comparison = client.compare"],
    then: ["print(comparison)"],
  };
  const [requested, setRequested] = useState();
  const waits = onRequest && requested !== JSON.stringify(call);
  const task = useCall(!waits && call);

  const show = (reply, sent) => html`
    <${Notices} list=${reply.notices} form=${form} />
    ${scores(reply)}
    ${gains(reply, sent.body.confidence ?? 0.95)}
    <p>${explanation(reply)}</p>
    <${Fold} title="Draw the comparison">
      <${Figure} name="comparison" view=${fitForm} call=${sent} description="The comparison" form=${form} />
    <//>
  `;
  return html`
    <${Card} title="Compare models">
      <${Option} form=${form} name="models" />
      <div class="actions">
        <${Button} onPress=${() => own.set({ models: formulas })}>Add the fit on show to the list<//>
        <${Button} onPress=${() => own.set({ models: [...new Set([formula, ...(own.choices.models ?? [])])] })}>Make it the baseline<//>
        ${onRequest && html`<${Button} class="primary" off=${!call || !waits} onPress=${() => setRequested(JSON.stringify(call))}>Compare<//>`}
      </div>
      <${MoreOptions} form=${form} title="Folds and more options" />
      ${!call && html`<p class="note">The fit on show is the baseline. Change its terms to compare the two.</p>`}
      <${Result} task=${task} doing="Comparing" form=${form}>${show}<//>
    <//>
    <${Snippets} calls=${call ? [call] : []} />
  `;
}

function formulaList({ value, onValue }) {
  function change(text) {
    const lines = text
      .split("\n")
      .map((line) => line.trim())
      .filter(Boolean);
    onValue(lines.length ? lines : undefined);
  }
  return html`<${Text} label="Models" rows="3" value=${value.join("\n")} onValue=${change}
    hint="A formula a line. The first is the baseline, and the fit on show is added last." />`;
}

const modelColumn = (models) => ["Model", (one) => models.indexOf(one) + 1, "quiet"];
const tested = (test) =>
  test ? [testOf(test), html`<small class="below">p ${pValue(test.p_value)}</small>`] : "–";

function scores({ models }) {
  const column = (name, read, write) =>
    models.some((one) => read(one) != null) && [name, (one) => write(read(one))];
  const tenths = (value) => fixed(value, 1);
  const columns = [
    modelColumn(models),
    ["Formula", ({ formula }) => html`<code>${formula}</code>`, "words"],
    column("AIC", (one) => one.aic, tenths),
    column("BIC", (one) => one.bic, tenths),
    column("Held-out log-likelihood", (one) => one.held_out.log_likelihood, tenths),
    column("Against the one before", (one) => one.f_test ?? one.likelihood_ratio, tested),
  ];
  return table("Models compared", columns, models, { stacks: true });
}

function gains({ models }, confidence) {
  const rows = models.filter((one) => one.baseline_gain);
  const gain = (write) => (one) => write(one.baseline_gain);
  const columns = [
    modelColumn(models),
    ["Held-out gain", gain(({ total }) => html`<strong>${number(total)}</strong>`)],
    ["For a row", gain(({ mean }) => number(mean, 3))],
    [
      `Its ${number(100 * confidence, 6)}% interval`,
      gain(({ ci_low, ci_high }) => range([ci_low, ci_high], (end) => number(end, 3))),
    ],
    ["p", gain(({ p_value }) => pValue(p_value))],
    ["Likelihood ratio", (one) => tested(one.baseline_likelihood_ratio)],
  ];
  return (
    rows.length > 0 &&
    html`<h3>Against the baseline</h3>${table("Against the baseline", columns, rows, { stacks: true })}`
  );
}

function explanation({ n, models }) {
  const gain = models.at(-1).baseline_gain;
  const sentences = [
    `Each is fitted to the same ${count(n, "row")}, without a penalty, REML or robust errors.`,
    gain && "A gain is in held-out log-likelihood (nats): above 0, the model predicts better.",
    gain?.clustered_by.length > 0 && `Its test is clustered by ${gain.clustered_by.join(" and ")}.`,
    "The other tests are of nested models.",
  ];
  return sentences.filter(Boolean).join(" ");
}
