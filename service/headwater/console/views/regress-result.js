// A fitted regression: its figures, coefficients, random effects and tests.

import { Fold } from "../parts/controls.js";
import { Card, figures, table } from "../parts/display.js";
import { count, fixed, number, pValue, percent, range } from "../parts/numbers.js";
import { html } from "../parts/ui.js";

const MOST_ROWS = 500; // of the groups' effects
const MOST_COVARIANCES = 40; // rows and columns

export const referenceOf = ({ model, version }) => `${model}@${version}`;
export const storedFitCall = (model) => ({ path: `v1/regressions/${encodeURIComponent(model)}` });

export function FitCard({ fit }) {
  const terms = [
    wordColumn(fit.coefficients, "Class", "class"),
    ["Term", (row) => row.term, "words"],
  ];
  const thresholds = [["Threshold", (row) => row.term, "words"]];
  return html`<${Card} title=${html`<code>${fit.formula}</code>`}>
    ${summary(fit)}
    ${estimates("Coefficients", terms, fit.coefficients, fit)}
    ${fit.thresholds && estimates("Thresholds", thresholds, fit.thresholds, fit)}
    <p>${[errorsOf(fit), ...interpretation(fit)].filter(Boolean).join(" ")}</p>
    ${fit.random_effects && randomEffects(fit)}
    ${fit.term_tests.length > 0 && termTests(fit)}
    ${fit.covariance && covariance(fit)}
    ${fit.diagnostics && influentialRows(fit.diagnostics)}
    ${fit.report && html`<pre tabindex="0" role="group" aria-label="The table">${fit.report}</pre>`}
  <//>`;
}

function summary(fit) {
  const held = fit.validation?.held_out ?? {};
  const share = (value) => fixed(value, 3);
  const entries = [
    [fit.rows_used == null ? "Rows" : "Cases", fit.n, number],
    ["Trials", fit.trials, number],
    ["R²", fit.r_squared, share],
    ["Marginal R²", fit.r_squared_marginal, share, "The fixed effects"],
    ["Conditional R²", fit.r_squared_conditional, share, "With the random ones"],
    ["Pseudo-R²", fit.pseudo_r_squared, share],
    ["Residual SD", fit.residual_sd, number],
    ["Dispersion", fit.dispersion, number],
    ["θ", fit.theta, number, "Variance: μ + μ²/θ"],
    ["AIC", fit.aic, (value) => fixed(value, 1), fit.reml && "By REML"],
    ["λ", fit.penalty?.lambda, number],
    ["Coefficients kept", fit.penalty?.nonzero, number],
    ["Held-out RMSE", held.rmse, number],
    ["Held-out accuracy", held.accuracy, percent],
  ];
  return figures(
    entries.map(([name, value, write, note]) => value != null && [name, write(value), note]),
  );
}

const has = (rows, key) => rows.some((row) => row[key] != null);
export const wordColumn = (rows, name, key) =>
  has(rows, key) && [name, (row) => row[key] ?? "–", "words"];

// A table of estimates, after the columns `names`. It leaves out the columns that no row has.
export function estimates(label, names, rows, { test, confidence }) {
  const column = (name, key, write = number) => has(rows, key) && [name, (row) => write(row[key])];
  const interval = (row) => (row.ci_low == null ? "–" : range([row.ci_low, row.ci_high], number));
  return table(
    label,
    [
      ...names,
      ["Estimate", (row) => html`<strong>${number(row.estimate)}</strong>`],
      column("Std. error", "std_error"),
      has(rows, "ci_low") && [`${number(100 * confidence, 6)}% interval`, interval],
      column("df", "df", (value) => number(value, 3)),
      column(test, "statistic", fixed),
      column("p", "p_value", pValue),
      column("Odds ratio", "odds_ratio"),
      column("Rate ratio", "rate_ratio"),
      column("Ratio", "ratio"),
    ],
    rows,
  );
}

export const testOf = ({ distribution, df, df_denominator: second, statistic }) =>
  `${distribution === "F" ? `F(${df}, ${number(second, 3)})` : `χ²(${df})`} = ${fixed(statistic)}`;

function randomEffects({ random_effects: rows, group_counts: counts, group_effects: effects }) {
  const correlations = (row) =>
    Object.entries(row.correlations)
      .map(([term, r]) => `${fixed(r)} with ${term}`)
      .join(", ");
  const names = [
    ["Grouping", (row) => row.group, "words"],
    ["Term", (row) => row.term, "words"],
  ];
  const columns = [
    ...names,
    ["Groups", (row) => number(counts[row.group])],
    ["SD", (row) => html`<strong>${number(row.sd)}</strong>`],
    ["Variance", (row) => number(row.variance)],
    rows.some(correlations) && ["Correlation", correlations, "words"],
  ];
  return html`
    <h3>Random effects</h3>
    ${table("Random effects", columns, rows)}
    ${effects && html`<${Fold} title="Each group's effects"><${GroupEffects} effects=${effects} names=${names} /><//>`}
  `;
}

function GroupEffects({ effects, names }) {
  const rows = effects.flatMap(({ group, term, levels, estimates, std_errors: errors }) =>
    levels.map((level, at) => ({
      group,
      term,
      level,
      estimate: estimates[at],
      std_error: errors[at],
    })),
  );
  const columns = [...names, wordColumn(rows, "Group", "level")];
  return [
    estimates("Each group's effects", columns, rows.slice(0, MOST_ROWS), {}),
    rows.length > MOST_ROWS &&
      html`<small>The first ${MOST_ROWS} of ${count(rows.length, "effect")}. The reply has them all.</small>`,
  ];
}

function termTests({ term_tests: rows }) {
  const columns = [
    ["Term", (row) => row.term, "words"],
    ["Test", testOf],
    ["p", (row) => pValue(row.p_value)],
  ];
  return html`<${Fold} title="Tests of whole terms (Type II)">${table("Tests of terms", columns, rows)}<//>`;
}

function covariance({ coefficients, covariance: matrix }) {
  const names = coefficients.map((row) => [row.class, row.term].filter(Boolean).join(": "));
  const shown = [...names.slice(0, MOST_COVARIANCES).keys()];
  const columns = [
    ["Term", (row) => names[row], "words"],
    ...shown.map((at) => [names[at], (row) => number(matrix[row][at])]),
  ];
  return html`<${Fold} title="Covariance of the coefficients" startsOpen>
    ${table("Covariance", columns, shown)}
    ${names.length > shown.length && html`<small>The first ${shown.length} terms. The reply has them all.</small>`}
  <//>`;
}

function influentialRows({ influential, breusch_pagan: test }) {
  const keys = {
    Row: "row",
    Fitted: "fitted",
    Residual: "residual",
    Leverage: "leverage",
    "Cook's distance": "cooks_distance",
  };
  const columns = Object.entries(keys).map(([name, key]) => [name, (row) => number(row[key])]);
  return html`<${Fold} title="The most influential rows" startsOpen>
    ${table("Influential rows", columns, influential)}
    ${test && html`<p>Test of constant variance: ${testOf(test)}, p ${pValue(test.p_value)}.</p>`}
  <//>`;
}

// Of a fit, or of its effects.
export function errorsOf({ standard_errors: kind, clusters }) {
  const by = clusters ? ` by ${Object.keys(clusters).join(" and ")}` : "";
  if (clusters || kind === "clustered") return `Standard errors are clustered${by}.`;
  return kind?.startsWith("HC") && `Standard errors are robust (${kind}).`;
}

// What an estimate means, in a sentence or two.
function interpretation(fit) {
  const { family, response, event, classes, references, coefficients, penalty } = fit;
  const odds = fit.link === "probit" ? "the probit" : "the log-odds";
  const what =
    {
      gaussian: response,
      binomial: fit.trials ? `${odds} of a success` : `${odds} that ${response} is “${event}”`,
      multinomial: `the log-odds of its class against “${classes?.[0]}”`,
      ordinal: `${odds} of a higher ${response} (${classes?.join(" < ")})`,
    }[family] ?? `the logarithm of the expected ${response}`;
  const hasTerm = (test) => coefficients.some(({ term }) => test.test(term));
  return [
    fit.random_effects && has(coefficients, "df") && "Degrees of freedom are Satterthwaite's.",
    penalty && !has(coefficients, "p_value") && "Penalised estimates have no p-values.",
    `An estimate is the change in ${what} for one unit of its term, the others held constant.`,
    hasTerm(/:/) &&
      "With an interaction, a main effect holds where its partner is 0 or the reference.",
    hasTerm(/\bns\(/) &&
      "A spline's estimates mean little one by one: read its curve or its slope.",
    ...Object.entries(references).map(
      ([name, level]) => `Each ${name} is compared with “${level}”.`,
    ),
  ];
}
