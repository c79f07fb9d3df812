// The cards that show a classifier's traffic.

import { address } from "../parts/address.js";
import { chart, legend, line } from "../parts/chart.js";
import { ABSTENTIONS, passage } from "../parts/classifiers.js";
import { button, more } from "../parts/controls.js";
import { bar, card, figures, notices, table } from "../parts/display.js";
import { html, svg } from "../parts/dom.js";
import { count, fixed, number, percent, time } from "../parts/numbers.js";

const MAX_LABELS = 10;
const FEWEST_PERIODS = 24; // on the time axis, so that one period is not drawn as a wide block

// Always the same number of entries, so that a later list can be compared with this one by position.
// `remove(route, question)` deletes something under `/traffic`.
export function trafficCards(traffic, keptTexts, remove) {
  const any = traffic.total > 0;
  const nothing = traffic.enabled
    ? ["No prediction in this period. ", link("classify", [traffic.model], "Classify a text")]
    : "Monitoring is off. Tick “Record traffic” and press Save.";
  return [
    notices(traffic.notices),
    any ? overview(traffic) : html("p.empty", nothing),
    any && drift(traffic),
    traffic.count > 0 && labelShares(traffic),
    any && liveAccuracy(traffic),
    traffic.shadow && shadow(traffic),
    (any || traffic.kept_texts > 0) && stored(traffic, keptTexts, remove),
  ];
}

const link = (view, choices, text, name) =>
  html("a", { href: address(view, ...choices), "aria-label": name }, text);

const answer = ({ label, labels, abstained }) =>
  ABSTENTIONS[abstained] ?? label ?? (labels.join(", ") || "–");

function overview(traffic) {
  const { total, abstained, abstentions, dropped, series } = traffic;
  const reasons = Object.entries(abstentions)
    .filter(([, texts]) => texts)
    .map(([reason, texts]) => `${number(texts)} ${reason.replace("_", " ")}`);
  return card(
    "Traffic",
    traffic.enabled ? "Monitoring is on" : "Monitoring is off",
    figures([
      [
        "Predictions",
        number(total),
        total !== traffic.count && `${number(traffic.count)} recorded`,
      ],
      traffic.count > 0 && ["Abstained", percent(abstained / traffic.count), reasons.join(", ")],
      traffic.confidence.mean != null && ["Mean confidence", percent(traffic.confidence.mean)],
      dropped > 0 && ["Dropped", number(dropped), "answered, but not recorded"],
    ]),
    series.length > 0 && overTime(traffic),
  );
}

function overTime({ series, interval }) {
  const end = series.at(-1).start + interval;
  const start = Math.min(series[0].start, end - FEWEST_PERIODS * interval);
  const x = (seconds) => (100 * (seconds - start)) / (end - start);
  const top = Math.max(...series.map((period) => period.count), 1);
  const column = (period, kind, texts) => {
    const height = (100 * texts) / top;
    const width = 0.85 * x(start + interval);
    const title = `${time(period.start)}: ${period.count} recorded, ${period.abstained} abstained`;
    const box = { x: x(period.start), y: 100 - height, width, height };
    return svg(`rect.${kind}`, box, svg("title", title));
  };
  const confidence = series
    .filter((period) => period.confidence != null)
    .map((period) => [x(period.start + 0.425 * interval), 100 * (1 - period.confidence)]);
  const across = [time(start), time(end)];
  const columns = [
    ["From", (period) => time(period.start), "quiet"],
    ["Recorded", (period) => number(period.count)],
    ["Abstained", (period) => number(period.abstained)],
    ["Confidence", (period) => percent(period.confidence)],
    ["Labels", ({ labels }) => commonest(labels), "words"],
  ];
  return [
    chart(
      { label: "Recorded predictions over time", up: [number(top), "0"], across },
      series.map((one) => [column(one, "main", one.count), column(one, "other", one.abstained)]),
    ),
    legend([
      ["main", `Answered, in each ${duration(interval)}`],
      ["other", "Abstained"],
    ]),
    more(
      "Confidence, and the numbers",
      confidence.length > 0 &&
        chart(
          { label: "Mean confidence over time", up: ["100%", "0%"], across },
          line(confidence),
          confidence.map((point) => line([point], "dot")),
        ),
      table("Traffic by period", columns, series.toReversed()),
    ),
  ];
}

function duration(seconds) {
  const units = Object.entries({ day: 86_400, hour: 3600, minute: 60, second: 1 });
  const [unit, length] = units.find(([, one]) => seconds % one === 0);
  return seconds === length ? unit : count(seconds / length, unit);
}

const byCount = (labels) => Object.entries(labels).sort(([, a], [, b]) => b - a);

const commonest = (labels) =>
  byCount(labels)
    .slice(0, 3)
    .map(([label, texts]) => `${label} (${number(texts)})`)
    .join(", ");

function drift({ model, drift: test, kept_texts: kept }) {
  const aside = `${model}@${test.version} · the latest ${count(test.texts, "distinct text")}`;
  if (test.status !== "tested") {
    const why =
      test.status === "too_few_texts"
        ? "Not tested yet: this version has answered too few texts."
        : "Not tested: this version has no training texts to compare its traffic with.";
    return card("Drift", aside, html("p.empty", why));
  }
  return card(
    "Drift",
    aside,
    test.alarm
      ? html("p.alarm", "Alarm: more texts than expected are unlike those it was trained on.")
      : html("p.done", "No alarm."),
    figures([
      ["Unfamiliar texts", number(test.unfamiliar), `${fixed(test.expected, 0)} expected`],
      ["Score", fixed(test.score, 1), `alarm from ${fixed(test.threshold, 1)}`],
    ]),
    test.topics.map((one, at) => topic(model, one, at + 1)),
    test.alarm && !kept && html("small", "To read the new texts, tick “Keep the texts”."),
    kept > 0 &&
      html("p.links", link("label", [model, "unfamiliar"], "Label all the unfamiliar texts")),
  );
}

function topic(model, { count: size, label, examples, prediction_ids: ids }, place) {
  const action = link(
    "label",
    [model, `topic-${ids[0]}`],
    "Label these",
    `Label these: topic ${place}`,
  );
  return html(
    "section.topic",
    html(
      "div.titled",
      html("h3", `Topic ${place}: ${count(size, "text")}`),
      label != null && html("small", `Closest to ${label}`),
    ),
    html(
      "ul",
      examples.map((text) => html("li", passage({ text }))),
    ),
    examples.length > 0 && html("p.links", action),
  );
}

function labelShares({ labels, count: recorded, label_shift: shift }) {
  const all = byCount(labels);
  if (!all.length) return null;
  const row = ([label, texts]) => html("li", html("div.bar", bar(label, texts / recorded)));
  const bars = (name, rows) => html("ol.bars", { "aria-label": name }, rows.map(row));
  const columns = [
    ["Label", ({ label }) => label, "words"],
    ["Lately", ({ share }) => percent(share)],
    ["In training", ({ expected_share: share }) => percent(share)],
  ];
  return card(
    "Labels given",
    `Of ${count(recorded, "recorded prediction")}`,
    bars("Labels given", all.slice(0, MAX_LABELS)),
    all.length > MAX_LABELS &&
      more(count(all.length - MAX_LABELS, "other label"), bars("Others", all.slice(MAX_LABELS))),
    shift?.alarm && [
      html("p.alarm", "The mix of labels has changed since training."),
      table("Changed shares", columns, shift.labels),
    ],
  );
}

function liveAccuracy({ model, feedback }) {
  const interval = ({ ci_low: low, ci_high: high }) =>
    low == null ? "–" : `${percent(low, 0)} to ${percent(high, 0)}`;
  const columns = [
    ["Version", ({ version }) => `@${version}`, "quiet"],
    ["Accuracy", ({ accuracy }) => percent(accuracy)],
    ["95% interval", interval],
    ["Answers", (one) => number(one.count)],
    ["Abstentions", ({ abstained }) => number(abstained)],
  ];
  const how = [
    "Not measured. Send a prediction's true label, with its ",
    html("code", "prediction_id"),
    ", to ",
    html("code", `/v1/models/${model}/labels`),
    ".",
  ];
  return card(
    "Live accuracy",
    "Of the answers that have had feedback",
    feedback.length ? table("Live accuracy", columns, feedback) : html("p.empty", how),
  );
}

function shadow({ model, shadow: { version, compared, disagreed, skipped, disagreements } }) {
  const columns = [
    ["Text", passage, "words"],
    ["Served", (one) => answer(one.served), "words"],
    ["Shadow", (one) => answer(one.shadow), "words"],
  ];
  const name = "Label these: disagreements";
  return card(
    "Shadow",
    `${model}@${version}`,
    figures([
      ["Compared", number(compared), skipped > 0 && `${number(skipped)} skipped`],
      ["Disagreed", number(disagreed), compared > 0 && percent(disagreed / compared)],
    ]),
    disagreements.length > 0 && table("Disagreements", columns, disagreements),
    disagreements.some(({ text }) => text != null) &&
      html("p.links", link("label", [model, "disagreements"], "Label these", name)),
  );
}

function stored({ model, kept_texts: kept, abstained }, texts, remove) {
  const deleteOne = ({ prediction_id: id }) =>
    // A double click must not also delete the row that moves up.
    button("Delete", ({ detail }) => detail < 2 && remove(`/texts/${encodeURIComponent(id)}`));
  const columns = [
    ["Text", passage, "words"],
    ["Answer", answer, "words"],
    ["Action", deleteOne],
  ];
  const staying = "Labels that you gave, and their texts, stay.";
  return card(
    "Kept texts",
    kept > texts.length ? `The latest ${texts.length} of ${number(kept)}` : count(kept, "text"),
    kept ? table("Kept texts", columns, texts) : html("p.empty", "No text is kept."),
    kept > 0 &&
      html(
        "p.links",
        link("label", [model, "traffic"], "Label the most useful ones"),
        abstained > 0 && link("label", [model, "abstained"], "Label the abstentions"),
      ),
    html(
      "div.actions",
      kept > 0 &&
        button("Delete the texts", () =>
          remove("/texts", `Delete all the kept texts of ${model}? ${staying}`),
        ),
      button("Delete all traffic", () =>
        remove("", `Delete all the counts, texts and feedback of ${model}? ${staying}`),
      ),
    ),
  );
}
