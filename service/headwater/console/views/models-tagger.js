// A tagger's report: its scores over spans, and its commonest mistakes.

import { Card, empty, figures, table } from "../parts/display.js";
import { Notices } from "../parts/messages.js";
import { count, fixed, number, percent } from "../parts/numbers.js";
import { html } from "../parts/ui.js";
import { WithReport, labelTable, plainReport, reportPictures } from "./models-report.js";

const MISTAKES = {
  missed: "Missed",
  spurious: "Not a span",
  wrong_label: "Wrong label",
  wrong_boundary: "Wrong start or end",
};

export const TaggerReport = ({ name, version, form }) =>
  html`<${WithReport} name=${name} version=${version}>
    ${(report) => (report.by_label ? measured : plainReport)(report, form)}
  <//>`;

function measured(report, form) {
  const { metrics, confusions, mistakes } = report;
  return html`
    <${Card} title="Report of ${report.model}@${report.version}"
      aside="On ${count(metrics.support, "span")} in ${count(metrics.rows, "row")} of the ${report.measured_on} split">
      ${figures([
        ["F1", fixed(metrics.f1, 3)],
        ["Precision", percent(metrics.precision)],
        ["Recall", percent(metrics.recall)],
        ["Macro-F1", fixed(metrics.macro_f1, 3)],
      ])}
      <small>A span is right only if its start, its end and its label all are.</small>
      ${labelTable(report.by_label, "Spans")}
    <//>
    <${Notices} list=${report.notices} form=${form} />
    <${Card} title="Commonest mistakes" aside="Either the model or the label is wrong">
      ${confusions.length ? mistakeTable("Mistakes by label", confusions) : empty("It made no mistake on these rows.")}
      ${mistakes?.length > 0 && [html`<h3>With their texts</h3>`, mistakeTable("Mistakes by text", mistakes)]}
    <//>
    ${reportPictures(report, [report.history && ["learning_curve", "The learning curve"]])}
  `;
}

function mistakeTable(title, rows) {
  const span = (label, text) =>
    label == null ? "–" : text == null ? label : html`<bdi>${text}</bdi> <small>${label}</small>`;
  const columns = [
    ["Mistake", ({ kind }) => MISTAKES[kind], "words"],
    ["Labelled", ({ label, text }) => span(label, text), "words"],
    ["Predicted", ({ predicted, predicted_text: text }) => span(predicted, text), "words"],
    ["Times", (one) => number(one.count)],
    "row" in rows[0] && ["First row", ({ row }) => number(row)],
  ];
  return table(title, columns, rows, { stacks: true });
}
