// A stored regression: its coefficients, and its prediction for new values.

import { Fold, Text } from "../parts/controls.js";
import { Card, bars, empty, figures, ranked } from "../parts/display.js";
import { MoreOptions, makeForm, within } from "../parts/forms.js";
import { Notices } from "../parts/messages.js";
import { number, percent, range } from "../parts/numbers.js";
import { Result } from "../parts/result.js";
import { Snippets } from "../parts/snippets.js";
import { TYPING, useCall, useStored } from "../parts/tasks.js";
import { html } from "../parts/ui.js";
import { Effects } from "./regress-effects.js";
import { FitCard } from "./regress-result.js";

export function StoredFit({ name, version, choices, set }) {
  const task = useStored({ path: `v1/regressions/${encodeURIComponent(`${name}@${version}`)}` });
  const show = (fit) => html`
    <${Predict} fit=${fit} choices=${choices} set=${set} />
    <${FitCard} fit=${fit} />
    <${Notices} list=${fit.notices} />
    <${Fold} title="Slopes, means and contrasts" startsOpen=${"effects" in choices}>
      <${Effects} fit=${fit} view=${{ choices, set }} />
    <//>
  `;
  return html`<${Result} task=${task} doing="Reading the fit">${show}<//>`;
}

function Predict({ fit, choices, set }) {
  const model = `${fit.model}@${fit.version}`;
  const form = makeForm("POST /v1/predict", within({ choices, set }, "predict"), {
    omit: ["model", "rows"],
  });
  const typed = { __proto__: null, ...choices.values };
  const cells = Object.keys(fit.inputs).map((column) => [column, typed[column]]);
  const call = cells.every(([, cell]) => cell?.trim()) && {
    path: "v1/predict",
    body: { model, rows: [Object.fromEntries(cells)], ...form.values },
    python: ["reply = client.predict"],
    then: ["print(reply.results[0])"],
  };
  const task = useCall(call, { delay: TYPING });

  const field = ([column, cell]) =>
    html`<${Text} key=${column} live label=${column} value=${cell} suggestions=${levelsOf(fit, column)}
      onValue=${(text) => set({ values: { ...typed, [column]: text } }, true)} />`;
  const show = ({ results: [result], notices }, sent) => html`
    ${prediction(fit, result, sent.body.confidence ?? 0.95)}
    <${Notices} list=${notices} form=${form} />
  `;
  return html`
    <${Card} title="Predict" aside=${model}>
      <div class="fields">${cells.map(field)}</div>
      <${MoreOptions} form=${form} />
      <${Result} task=${task} doing="Predicting" form=${form}>${show}<//>
      ${!call && empty("Give each value to see the prediction.")}
    <//>
    <${Snippets} label="The prediction's call" calls=${call ? [call] : []} />
  `;
}

function levelsOf({ references, coefficients }, name) {
  const others = coefficients.filter(({ column }) => column === name).map(({ level }) => level);
  return [...new Set([references[name], ...others])].filter((one) => typeof one === "string");
}

function prediction({ response, event }, result, confidence) {
  const { value, ci_low, ci_high, prediction_low, prediction_high, label, probs, reason } = result;
  if (value == null) return html`<p class="alarm">${reason}</p>`;
  if (probs && !event)
    return [html`<p class="answer">${label}</p>`, bars("Probabilities", ranked(probs))];
  const write = event ? percent : number;
  const level = `${number(100 * confidence, 6)}%`;
  return figures([
    [
      event ? `Probability that ${response} is “${event}”` : `Predicted ${response}`,
      write(value),
      ci_low != null && `${level}: ${range([ci_low, ci_high], write)}`,
    ],
    prediction_low != null && [
      `A new observation, ${level}`,
      range([prediction_low, prediction_high], write),
    ],
  ]);
}
