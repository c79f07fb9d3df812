// The learning curve: each measured version's score against the labels that it was trained on.

import { chart, legend, line } from "../parts/chart.js";
import { SCORED_ROWS } from "../parts/classifiers.js";
import { Fold } from "../parts/controls.js";
import { empty, figures, table } from "../parts/display.js";
import { count, number, percent, range } from "../parts/numbers.js";
import { html } from "../parts/ui.js";

const KINDS = { all: "All", ordinary: "Ordinary", suggested: "Suggested" };

function pointOf({ version, live, metrics, record }) {
  if (!record.measured_on || metrics?.accuracy == null) return [];
  const { accuracy, accuracy_interval: interval, rows } = metrics;
  const scored = record.scored_rows ?? "all";
  const tone = scored === "suggested" ? "other" : "main";
  const labelled = record.data.train_rows;
  return [{ version, live, labelled, accuracy, interval, rows, scored, tone }];
}

export function learningCurve({ id, versions }, several) {
  const points = versions.toSorted((a, b) => a.version - b.version).flatMap(pointOf);
  if (!points.length) {
    return empty("Not measured yet. A score appears once there are labels to hold out.");
  }
  const last = points.at(-1);
  const measure = several ? "Texts with all labels right" : "Accuracy";
  const columns = [
    ["Version", ({ version, live }) => `@${version}${live ? " (live)" : ""}`, "quiet"],
    ["Labels", ({ labelled }) => number(labelled)],
    [measure, ({ accuracy }) => percent(accuracy)],
    ["95% interval", ({ interval }) => range(interval)],
    ["Scored texts", ({ rows }) => number(rows)],
    ["Which", ({ scored }) => KINDS[scored], "quiet"],
  ];
  const note = `95%: ${range(last.interval)}, on ${count(last.rows, "text")}`;
  const meanings = new Map(points.map(({ tone, scored }) => [tone, SCORED_ROWS[scored]]));
  return [
    figures([[`${measure}, ${id}@${last.version}`, percent(last.accuracy), note]]),
    draw(points, measure),
    legend([...meanings]),
    html`<${Fold} title="The numbers">${table("Scores by version", columns, points.toReversed())}<//>`,
  ];
}

// Scores of different kinds of text are not comparable, so no line joins them.
function draw(points, measure) {
  const most = Math.max(...points.map(({ labelled }) => labelled), 1);
  const place = ({ labelled }, score) => [(100 * labelled) / most, 100 * (1 - score)];
  const at = (point) => place(point, point.accuracy);
  const shapes = points.map((point, index) => {
    const { tone, version, labelled, accuracy, interval, scored } = point;
    const before = points[index - 1];
    const ends = interval.map((end) => place(point, end));
    const title = `Version ${version}: ${percent(accuracy)} from ${count(labelled, "label")}`;
    return [
      line(ends, `interval ${tone}`),
      before?.scored === scored && line([at(before), at(point)], tone),
      line([at(point)], `dot ${tone}`, title),
    ];
  });
  const across = ["0", "Labels trained on", number(most)];
  return chart({ label: `${measure} by labels trained on`, up: ["100%", "0%"], across }, shapes);
}
