// The names and formats of the scores that versions of every kind have.

import { figures } from "./display.js";
import { count, fixed, number, percent, range } from "./numbers.js";
import { titleOf } from "./schema.js";

const decimal = (value) => fixed(value, 3);

// A model's headline score is the first of these that it has.
const METRICS = {
  accuracy: ["Accuracy", percent],
  f1: ["F1", decimal],
  rmse: ["RMSE", number],
  perplexity: ["Perplexity", number],
  bits_per_byte: ["Bits per byte", decimal],
  r_squared: ["R²", decimal],
  pseudo_r_squared: ["Pseudo-R²", decimal],
  majority_baseline: ["Commonest label", percent],
  macro_f1: ["Macro-F1", decimal],
  auc: ["AUC", decimal],
  pearson_r: ["Pearson's r", decimal],
  baseline_rmse: ["RMSE of the mean", number],
  bleu: ["BLEU", number],
  aic: ["AIC", (value) => fixed(value, 1)],
};

export const metricOf = (key) => METRICS[key] ?? [titleOf(key), number];
export const metricKeys = (metrics) => Object.keys(METRICS).filter((key) => metrics?.[key] != null);

export function headline(metrics) {
  const [key] = metricKeys(metrics);
  if (!key) return "Not measured";
  const [name, write] = METRICS[key];
  const rows = metrics.rows ? ` on ${count(metrics.rows, "unseen row")}` : "";
  return `${name} ${write(metrics[key])}${rows}`;
}

export const metricFigures = (metrics) =>
  figures(
    metricKeys(metrics).map((key) => {
      const [name, write] = METRICS[key];
      const interval = metrics[`${key}_interval`];
      return [name, write(metrics[key]), interval && `95%: ${range(interval, write)}`];
    }),
  );
