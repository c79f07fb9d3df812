// The report of a version of any kind: its scores, its notices and its learning curve.

import { modelPath } from "../parts/api.js";
import { Card, empty, table } from "../parts/display.js";
import { Notices } from "../parts/messages.js";
import { metricFigures, metricKeys } from "../parts/metrics.js";
import { fixed, number, percent } from "../parts/numbers.js";
import { Picture } from "../parts/picture.js";
import { Result } from "../parts/result.js";
import { useStored } from "../parts/tasks.js";
import { html } from "../parts/ui.js";

const reportPath = (name, version) => `${modelPath(`${name}@${version}`)}/report`;

// `children` shows the report.
export const WithReport = ({ name, version, children }) =>
  html`<${Result} task=${useStored({ path: reportPath(name, version) })} doing="Reading the report">
    ${children}
  <//>`;

// Each of `plots` is [plot, description], or false to leave it out.
export const reportPictures = ({ model, version }, plots) =>
  html`<div class="gallery">
    ${plots.filter(Boolean).map(
      ([plot, description]) =>
        html`<${Picture} key=${plot} description=${description}
          call=${{ path: reportPath(model, version), query: { plot } }} />`,
    )}
  </div>`;

// `unit` is what a label's support counts.
export function labelTable(rows, unit) {
  const columns = [
    ["Label", ({ label }) => label, "words"],
    [unit, ({ support }) => number(support)],
    ["Precision", ({ precision }) => percent(precision)],
    ["Recall", ({ recall }) => percent(recall)],
    ["F1", ({ f1 }) => fixed(f1, 3)],
  ];
  return table("Figures by label", columns, rows);
}

export const plainReport = (report, form) => html`
  <${Card} title="Report of ${report.model}@${report.version}">
    ${
      metricKeys(report.metrics).length
        ? metricFigures(report.metrics)
        : empty("This version has not been measured, so it has no score.")
    }
  <//>
  <${Notices} list=${report.notices} form=${form} />
  ${reportPictures(report, [report.history && ["learning_curve", "The learning curve"]])}
`;

export const TrainingReport = ({ name, version, form }) =>
  html`<${WithReport} name=${name} version=${version}>${(report) => plainReport(report, form)}<//>`;
