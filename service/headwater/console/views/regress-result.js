// A fitted regression: its figures and coefficients.

import { Card, figures, table } from "../parts/display.js";
import { fixed, number, pValue, percent, range } from "../parts/numbers.js";
import { html } from "../parts/ui.js";

export const FitCard = ({ fit }) =>
  html`<${Card} title=${html`<code>${fit.formula}</code>`}>
    ${summary(fit)}
    ${coefficients(fit)}
    <p>${[errorsOf(fit), ...interpretation(fit)].filter(Boolean).join(" ")}</p>
    ${fit.report && html`<pre tabindex="0" role="group" aria-label="The table">${fit.report}</pre>`}
  <//>`;

function summary(fit) {
  const held = fit.validation?.held_out ?? {};
  const entries = [
    ["Rows", fit.n, number],
    ["R²", fit.r_squared, (value) => fixed(value, 3)],
    ["Pseudo-R²", fit.pseudo_r_squared, (value) => fixed(value, 3)],
    ["Residual SD", fit.residual_sd, number],
    ["AIC", fit.aic, (value) => fixed(value, 1)],
    ["λ", fit.penalty?.lambda, number],
    ["Held-out RMSE", held.rmse, number],
    ["Held-out accuracy", held.accuracy, percent],
  ];
  return figures(entries.map(([name, value, write]) => value != null && [name, write(value)]));
}

function coefficients({ coefficients: rows, test, confidence }) {
  const has = (key) => rows.some((row) => row[key] != null);
  const column = (name, key, write = number) => has(key) && [name, (row) => write(row[key])];
  const interval = (row) => (row.ci_low == null ? "–" : range([row.ci_low, row.ci_high], number));
  return table(
    "Coefficients",
    [
      has("class") && ["Class", (row) => row.class, "words"],
      ["Term", (row) => row.term, "words"],
      ["Estimate", (row) => html`<strong>${number(row.estimate)}</strong>`],
      column("Std. error", "std_error"),
      has("ci_low") && [`${number(100 * confidence, 6)}% interval`, interval],
      column(test, "statistic", fixed),
      column("p", "p_value", pValue),
      column("Odds ratio", "odds_ratio"),
      column("Rate ratio", "rate_ratio"),
    ],
    rows,
  );
}

function errorsOf({ standard_errors: kind, clusters }) {
  if (clusters) return `Standard errors are clustered by ${Object.keys(clusters).join(" and ")}.`;
  return kind?.startsWith("HC") && `Standard errors are robust (${kind}).`;
}

// What an estimate means, in a sentence or two.
function interpretation({ family, response, event, classes, references, coefficients }) {
  const what = {
    gaussian: response,
    binomial: `the log-odds that ${response} is “${event}”`,
    multinomial: `the log-odds of its class against “${classes?.[0]}”`,
    poisson: `the logarithm of the expected ${response}`,
  }[family];
  const hasProduct = coefficients.some(({ term }) => term.includes(":"));
  return [
    what &&
      `An estimate is the change in ${what} for one unit of its term, the others held constant.`,
    hasProduct &&
      "With an interaction, a main effect holds where its partner is 0 or the reference.",
    ...Object.entries(references).map(
      ([name, level]) => `Each ${name} is compared with “${level}”.`,
    ),
  ];
}
