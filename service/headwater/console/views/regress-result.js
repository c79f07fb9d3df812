// A fitted regression: its warnings, figures, coefficients and pictures.

import { card, figures, notices, table } from "../parts/display.js";
import { html } from "../parts/dom.js";
import { fixed, number, pValue, percent } from "../parts/numbers.js";
import { picture } from "../parts/picture.js";

// `body` is the request without a `name`, since a picture fits again and must store nothing.
export function fitResult(fit, body, numeric, signal) {
  const draw = ([plot, description]) =>
    picture({ path: "v1/regressions", query: { plot }, body }, description, signal);
  return [
    fit.model && html("p.done", { role: "status" }, `Stored as ${fit.model}@${fit.version}.`),
    notices(fit.notices),
    card(
      html("code", fit.formula),
      "",
      summary(fit),
      coefficients(fit),
      html("small", interpretation(fit)),
    ),
    html("div.gallery", plots(fit, numeric).map(draw)),
    fit.family !== "multinomial" && html("div.gallery", draw(["residuals", "The residuals"])),
  ];
}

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
  const interval = (row) =>
    row.ci_low == null ? "–" : `${number(row.ci_low)} to ${number(row.ci_high)}`;
  return table(
    "Coefficients",
    [
      has("class") && ["Class", (row) => row.class, "words"],
      ["Term", (row) => row.term, "words"],
      ["Estimate", (row) => html("strong", number(row.estimate))],
      column("Std. error", "std_error"),
      has("ci_low") && [`${percent(confidence, 0)} interval`, interval],
      column(test, "statistic", fixed),
      column("p", "p_value", pValue),
      column("Odds ratio", "odds_ratio"),
      column("Rate ratio", "rate_ratio"),
    ],
    rows,
  );
}

// What an estimate means, in a sentence or two.
function interpretation({ family, response, event, classes, references }) {
  const what = {
    gaussian: response,
    binomial: `the log-odds that ${response} is “${event}”`,
    multinomial: `the log-odds of its class against “${classes?.[0]}”`,
    poisson: `the logarithm of the expected ${response}`,
  }[family];
  return [
    `An estimate is the change in ${what} for one unit of its term, the others held constant.`,
    ...Object.entries(references).map(
      ([name, level]) => `Each ${name} is compared with “${level}”.`,
    ),
  ].join(" ");
}

// The plots that apply to this fit, except the residuals, which get their own row.
function plots(fit, numeric) {
  const single = fit.family !== "multinomial";
  return [
    single && numeric.length > 0 && ["fit", `The fitted curve along ${numeric[0]}`],
    fit.classes && numeric.length > 1 && ["boundary", "The decision boundary"],
    ["coefficients", "The coefficients"],
    fit.penalty?.curve && ["error", "Training and held-out error over λ"],
    fit.penalty && ["shrinkage", "The coefficients over λ"],
    fit.validation?.held_out.roc && ["roc", "ROC curves"],
  ].filter(Boolean);
}
