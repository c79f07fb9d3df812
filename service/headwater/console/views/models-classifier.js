// A classifier's report: its scores, its safeguards, its worst mistakes and its pictures.

import { SCORED_ROWS, namesOf } from "../parts/classifiers.js";
import { Card, empty, figures, passage, table } from "../parts/display.js";
import { Notices } from "../parts/messages.js";
import { metricFigures } from "../parts/metrics.js";
import { count, fixed, number, percent, range } from "../parts/numbers.js";
import { html } from "../parts/ui.js";
import { WithReport, labelTable, plainReport, reportPictures } from "./models-report.js";
import { baseCard, fastCard } from "./models-speed.js";

const HELD_OUT = {
  test: "the test split",
  dev: "the dev split",
  cross_validation: "cross-validation",
};
const MEASURES = {
  precision: ["Precision", "at least"],
  recall: ["Recall", "at least"],
  false_positive_rate: ["False-positive rate", "at most"],
};

export const ClassifierReport = ({ name, version, form }) =>
  html`<${WithReport} name=${name} version=${version}>
    ${(report) => (report.dev ? measured : plainReport)(report, form)}
  <//>`;

function measured(report, form) {
  const { metrics, mislabeled, off_topic: offTopic, target } = report;
  const held = report.test ?? report.dev;
  const plots = [
    (report.history || report.penalty_path.length > 0) && ["learning_curve", "The learning curve"],
    held.confusion && ["confusion", "The confusion matrix"],
    held.by_class.some(({ roc }) => roc) && ["roc", "ROC curves"],
    held.calibration.length > 0 && ["calibration", "Calibration"],
  ];
  return html`
    <${Card} title="Report of ${report.model}@${report.version}"
      aside="On ${count(metrics.rows, "row")}, by ${HELD_OUT[report.measured_on]}">
      ${metricFigures(metrics)}
      ${report.scored_rows !== "all" && html`<p>${SCORED_ROWS[report.scored_rows]}</p>`}
      ${held.by_class.length > 0 && labelTable(held.by_class, "Rows")}
    <//>
    <${Notices} list=${report.notices} form=${form} />
    ${report.fast && fastCard(report.fast)}
    ${report.base_choice && baseCard(report.base_choice)}
    ${offTopic && offTopicCard(offTopic)}
    ${target && targetCard(target)}
    ${
      mislabeled &&
      html`<${Card} title="Worst mistakes" aside="Either the model or the label is wrong">${mistakes(mislabeled)}<//>`
    }
    ${reportPictures(report, plots)}
  `;
}

function mistakes(rows) {
  if (!rows.length) return empty("The model confidently disputes no held-out label.");
  const write = (answer) => (Array.isArray(answer) ? namesOf(answer) : number(answer));
  const columns = [
    ["Row", ({ row }) => number(row), "quiet"],
    ["Text", passage, "words"],
    ["Labelled", ({ given }) => write(given), "words"],
    ["Predicted", ({ predicted }) => write(predicted), "words"],
  ];
  return table("Worst mistakes", columns, rows, { stacks: true });
}

const offTopicCard = ({ rows, rate, interval }) =>
  html`<${Card} title="Off-topic texts are turned away" aside="Threshold chosen on ${count(rows, "held-out text")}">
    ${figures([["On-topic texts given up", percent(rate), `90%: ${range(interval)}`]])}
  <//>`;

function targetCard(target) {
  const [name, bound] = MEASURES[target.measure];
  const cell = (rates) => (measure) => {
    const { value, interval } = rates[measure];
    return [percent(value), interval && html`<small class="below">${range(interval)}</small>`];
  };
  const columns = [
    ["With 90% intervals", (measure) => MEASURES[measure][0], "words"],
    ["With the target", cell(target.with_threshold)],
    ["Without", cell(target.without_threshold)],
  ];
  const wanted = `${name} of “${target.label}” ${bound} ${percent(target.value)}`;
  return html`<${Card} title="Target" aside="The label is given from a probability of ${fixed(target.threshold, 3)}">
    <p class=${target.met ? "done" : "alarm"}>${wanted}: ${target.met ? "met" : "not met"}.</p>
    ${table("What the target costs", columns, Object.keys(MEASURES))}
  <//>`;
}
