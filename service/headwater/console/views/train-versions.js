// A classifier's versions, which of them is live, and the report of one.

import { json, modelPath } from "../parts/api.js";
import { SCORED_ROWS } from "../parts/classifiers.js";
import { button } from "../parts/controls.js";
import { card, figures, notices, table } from "../parts/display.js";
import { html } from "../parts/dom.js";
import { count, fixed, number, percent, time } from "../parts/numbers.js";
import { picture } from "../parts/picture.js";
import { pythonCall } from "../parts/snippets.js";
import { Stage, withCode } from "../parts/stage.js";
import { safeguardCards } from "./train-safeguards.js";

const HELD_OUT = {
  test: "the test split",
  dev: "the dev split",
  cross_validation: "cross-validation",
};

// `onCall` is called for each promotion, so that the view can show it as code.
export function versionsPanel(onCall) {
  const stage = new Stage();

  // Shows the report of `version`, or else of the live one, after making the call `first`.
  function show(name, version, first) {
    const focused = stage.element.contains(document.activeElement);
    const next = () =>
      focused && stage.element.querySelector(".scroll")?.focus({ preventScroll: true });
    const load = async (signal) => {
      if (first) await json(first, signal);
      const { data } = await json({ path: "v1/models" }, signal);
      const known = data.find(({ id, origin }) => id === name && origin === "stored");
      if (known?.kind !== "classifier") return null;
      const model = await json({ path: modelPath(name) }, signal);
      const path = `${modelPath(`${name}@${version ?? model.version}`)}/report`;
      const report = await json({ path }, signal);
      const cards = report.dev ? reportCards(report, path, signal) : unmeasured(report);
      return [versionTable(model, report.version), cards];
    };
    stage.run("Reading the report", load, { next });
  }

  function promote(name, version) {
    const python = ["", pythonCall("client.promote", {}, name, version)];
    const call = { path: `${modelPath(name)}/live`, method: "PUT", body: { version }, python };
    onCall(call);
    show(name, version, call);
  }

  function versionTable({ id, version: live, versions }, shown) {
    const action = ({ version }) =>
      version === live
        ? html("span.badge", "Live")
        : button(version < live ? `Roll back to ${version}` : `Promote ${version}`, () =>
            promote(id, version),
          );
    const open = ({ version }) =>
      version === shown
        ? html("strong", `${id}@${version}`)
        : button(`${id}@${version}`, () => show(id, version));
    const columns = [
      ["Report", open, "link"],
      ["Trained", ({ created }) => time(created), "quiet"],
      ["Method", ({ record }) => record.method ?? "imported", "quiet"],
      ["Held-out rows", ({ metrics }) => number(metrics?.rows)],
      ["Score on them", ({ metrics }) => headline(metrics)],
      ["Status", action],
    ];
    const rows = versions.toSorted((a, b) => b.version - a.version);
    const next = html(
      "p.links",
      html("a", { href: `#classify/${id}` }, `Try ${id} on your own text`),
      html("a", { href: `#label/${id}` }, "Label more texts"),
      html("a", { href: `#watch/${id}` }, "Watch its traffic"),
    );
    return card("Versions", "", table("Versions", columns, rows), next);
  }

  return { element: stage.element, show };
}

function headline(metrics) {
  if (!metrics?.rows) return "Not measured";
  return metrics.rmse != null ? `RMSE ${number(metrics.rmse, 3)}` : percent(metrics.accuracy);
}

const unmeasured = (report) => [
  card(
    `Report of ${report.model}@${report.version}`,
    "",
    html("p.empty", "This version has not been measured, so it has no score."),
  ),
  notices(report.notices ?? []),
];

function reportCards(report, path, signal) {
  const { metrics, promotion, mislabeled } = report;
  const held = report.test ?? report.dev;
  const plots = [
    (report.history || report.penalty_path.length > 0) && ["learning_curve", "The learning curve"],
    held.confusion && ["confusion", "The confusion matrix"],
    held.by_class.some(({ roc }) => roc) && ["roc", "ROC curves"],
    held.calibration.length > 0 && ["calibration", "Calibration"],
  ];
  const draw = ([plot, description]) => picture({ path, query: { plot } }, description, signal);
  return [
    card(
      `Report of ${report.model}@${report.version}`,
      `On ${count(metrics.rows, "row")}, by ${HELD_OUT[report.measured_on]}`,
      keyFigures(metrics),
      report.scored_rows !== "all" && html("p", SCORED_ROWS[report.scored_rows]),
      held.by_class.length > 0 && classTable(held.by_class),
      html("small", "When it was trained: ", withCode(promotion.reason)),
    ),
    notices(report.notices),
    safeguardCards(report),
    mislabeled &&
      card("Worst mistakes", "Either the model or the label is wrong", mistakes(mislabeled)),
    html("div.gallery", plots.filter(Boolean).map(draw)),
  ];
}

function keyFigures(metrics) {
  const decimal = (value) => fixed(value, 3);
  const figure = (name, key, write) => {
    const interval = metrics[`${key}_interval`]?.map((end) => write(end)).join(" to ");
    return metrics[key] != null && [name, write(metrics[key]), interval && `95%: ${interval}`];
  };
  return figures([
    figure("Accuracy", "accuracy", percent),
    figure("Commonest label", "majority_baseline", percent),
    figure("Macro-F1", "macro_f1", decimal),
    figure("AUC", "auc", decimal),
    figure("Pearson's r", "pearson_r", decimal),
    figure("RMSE", "rmse", number),
    figure("RMSE of the mean", "baseline_rmse", number),
  ]);
}

function classTable(rows) {
  const columns = [
    ["Label", ({ label }) => label, "words"],
    ["Rows", ({ support }) => number(support)],
    ["Precision", ({ precision }) => percent(precision)],
    ["Recall", ({ recall }) => percent(recall)],
    ["F1", ({ f1 }) => fixed(f1, 3)],
  ];
  return table("Figures by label", columns, rows);
}

function mistakes(rows) {
  if (!rows.length) return html("p.empty", "The model confidently disputes no held-out label.");
  const format = (answer) =>
    Array.isArray(answer) ? answer.join(", ") || "no label" : number(answer);
  const columns = [
    ["Row", ({ row }) => number(row), "quiet"],
    ["Text", ({ text, text_pair: pair }) => [text, pair && html("p", pair)], "words"],
    ["Labelled", ({ given }) => format(given), "words"],
    ["Predicted", ({ predicted }) => format(predicted), "words"],
  ];
  return table("Worst mistakes", columns, rows);
}
