// The cards that show a classifier's traffic.

import { chart, legend, line } from "../parts/chart.js";
import { ABSTENTIONS } from "../parts/classifiers.js";
import { Button, Fold, withCode } from "../parts/controls.js";
import {
  Card,
  bars,
  empty,
  figures,
  link,
  links,
  passage,
  ranked,
  table,
} from "../parts/display.js";
import { Notices } from "../parts/messages.js";
import { count, fixed, number, percent, range, time } from "../parts/numbers.js";
import { html } from "../parts/ui.js";

const MAX_LABELS = 10;
const FEWEST_PERIODS = 24; // on the time axis, so that one period is not drawn as a wide block

export function trafficCards(traffic, form) {
  const { model, enabled, total, notices } = traffic;
  const nothing = enabled
    ? empty("No prediction in this period. ", link("Classify a text", "classify", { model }))
    : empty("Monitoring is off. Tick “Record traffic” and press Save.");
  return [
    html`<${Notices} list=${notices} form=${form} />`,
    total > 0 ? overview(traffic) : nothing,
    total > 0 && drift(traffic),
    traffic.count > 0 && labelShares(traffic),
    total > 0 && liveAccuracy(traffic),
    traffic.shadow && shadow(traffic),
  ];
}

const labelLink = (text, model, source, name) => link(text, "label", { model, source }, name);

const answer = ({ label, labels, abstained }) =>
  ABSTENTIONS[abstained] ?? label ?? (labels.join(", ") || "–");

function overview(traffic) {
  const { total, abstained, abstentions, dropped, series } = traffic;
  const reasons = Object.entries(abstentions)
    .filter(([, texts]) => texts)
    .map(([reason, texts]) => `${number(texts)} ${reason.replace("_", " ")}`);
  return html`<${Card} title="Traffic" aside="Monitoring is ${traffic.enabled ? "on" : "off"}">
    ${figures([
      [
        "Predictions",
        number(total),
        total !== traffic.count && `${number(traffic.count)} recorded`,
      ],
      traffic.count > 0 && ["Abstained", percent(abstained / traffic.count), reasons.join(", ")],
      traffic.confidence.mean != null && ["Mean confidence", percent(traffic.confidence.mean)],
      traffic.fast > 0 && ["By the fast stage", percent(traffic.fast / traffic.count)],
      dropped > 0 && ["Dropped", number(dropped), "answered, but not recorded"],
    ])}
    ${series.length > 0 && overTime(traffic)}
  <//>`;
}

function overTime({ series, interval }) {
  const end = series.at(-1).start + interval;
  const start = Math.min(series[0].start, end - FEWEST_PERIODS * interval);
  const x = (seconds) => (100 * (seconds - start)) / (end - start);
  const top = Math.max(...series.map((period) => period.count), 1);
  const column = (period, kind, texts) => {
    const height = (100 * texts) / top;
    const box = { x: x(period.start), y: 100 - height, width: 0.85 * x(start + interval), height };
    const title = `${time(period.start)}: ${period.count} recorded, ${period.abstained} abstained`;
    return html`<rect class=${kind} ...${box}><title>${title}</title></rect>`;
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
    html`<${Fold} title="Confidence, and the numbers">
      ${
        confidence.length > 0 &&
        chart(
          { label: "Mean confidence over time", up: ["100%", "0%"], across },
          line(confidence),
          confidence.map((point) => line([point], "dot")),
        )
      }
      ${table("Traffic by period", columns, series.toReversed())}
    <//>`,
  ];
}

function duration(seconds) {
  const units = Object.entries({ day: 86_400, hour: 3600, minute: 60, second: 1 });
  const [unit, length] = units.find(([, one]) => seconds % one === 0);
  return seconds === length ? unit : count(seconds / length, unit);
}

const commonest = (labels) =>
  ranked(labels)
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
    return html`<${Card} title="Drift" aside=${aside}>${empty(why)}<//>`;
  }
  return html`<${Card} title="Drift" aside=${aside}>
    ${
      test.alarm
        ? html`<p class="alarm">Alarm: more texts than expected are unlike those it was trained on.</p>`
        : html`<p class="done">No alarm.</p>`
    }
    ${figures([
      ["Unfamiliar texts", number(test.unfamiliar), `${fixed(test.expected, 0)} expected`],
      ["Score", fixed(test.score, 1), `alarm from ${fixed(test.threshold, 1)}`],
    ])}
    ${test.topics.map((one, at) => topic(model, one, at + 1))}
    ${test.alarm && !kept && html`<small>To read the new texts, tick “Keep the texts”.</small>`}
    ${kept > 0 && links(labelLink("Label all the unfamiliar texts", model, "unfamiliar"))}
  <//>`;
}

const topic = (model, { count: size, label, examples, prediction_ids: ids }, place) =>
  html`<section class="topic">
    <div class="titled">
      <h3>Topic ${place}: ${count(size, "text")}</h3>
      ${label != null && html`<small>Closest to ${label}</small>`}
    </div>
    <ul>${examples.map((text) => html`<li>${passage({ text })}</li>`)}</ul>
    ${
      examples.length > 0 &&
      links(labelLink("Label these", model, `topic-${ids[0]}`, `Label these: topic ${place}`))
    }
  </section>`;

function labelShares({ labels, count: recorded, label_shift: shift }) {
  const all = ranked(labels).map(([label, texts]) => [label, texts / recorded]);
  if (!all.length) return null;
  const columns = [
    ["Label", ({ label }) => label, "words"],
    ["Lately", ({ share }) => percent(share)],
    ["In training", ({ expected_share: share }) => percent(share)],
  ];
  return html`<${Card} title="Labels given" aside="Of ${count(recorded, "recorded prediction")}">
    ${bars("Labels given", all.slice(0, MAX_LABELS))}
    ${
      all.length > MAX_LABELS &&
      html`<${Fold} title=${count(all.length - MAX_LABELS, "other label")}>${bars("Others", all.slice(MAX_LABELS))}<//>`
    }
    ${
      shift?.alarm && [
        html`<p class="alarm">The mix of labels has changed since training.</p>`,
        table("Changed shares", columns, shift.labels),
      ]
    }
  <//>`;
}

function liveAccuracy({ model, feedback }) {
  const columns = [
    ["Version", ({ version }) => `@${version}`, "quiet"],
    ["Accuracy", ({ accuracy }) => percent(accuracy)],
    ["95% interval", ({ ci_low: low, ci_high: high }) => (low == null ? "–" : range([low, high]))],
    ["Answers", (one) => number(one.count)],
    ["Abstentions", ({ abstained }) => number(abstained)],
  ];
  const how = `Send a prediction's true label, with its \`prediction_id\`, to \`/v1/models/${model}/labels\`.`;
  return html`<${Card} title="Live accuracy" aside="Of the answers that have had feedback">
    ${feedback.length ? table("Live accuracy", columns, feedback) : empty("Not measured. ", withCode(how))}
  <//>`;
}

function shadow({ model, shadow: { version, compared, disagreed, skipped, disagreements } }) {
  const columns = [
    ["Text", passage, "words"],
    ["Served", (one) => answer(one.served), "words"],
    ["Shadow", (one) => answer(one.shadow), "words"],
  ];
  return html`<${Card} title="Shadow" aside="${model}@${version}">
    ${figures([
      ["Compared", number(compared), skipped > 0 && `${number(skipped)} skipped`],
      ["Disagreed", number(disagreed), compared > 0 && percent(disagreed / compared)],
    ])}
    ${disagreements.length > 0 && table("Disagreements", columns, disagreements)}
    ${
      disagreements.some(({ text }) => text != null) &&
      links(labelLink("Label these", model, "disagreements", "Label these: disagreements"))
    }
  <//>`;
}

// `erase(route, question)` deletes something under `/traffic`.
export function keptCard({ model, total, kept_texts: kept, abstained }, texts, erase) {
  if (!total && !kept) return null;
  const button = (text, what, question) =>
    html`<${Button} onPress=${() => erase(what, question)}>${text}<//>`;
  const deleteOne = ({ prediction_id: id, text }) =>
    button(
      "Delete",
      `/texts/${encodeURIComponent(id)}`,
      `Delete the kept text “${text.slice(0, 100)}”?`,
    );
  const columns = [
    ["Text", passage, "words"],
    ["Answer", answer, "words"],
    ["Action", deleteOne, "buttons"],
  ];
  const staying = "Labels that you gave, and their texts, stay.";
  const aside =
    kept > texts?.length ? `The latest ${texts.length} of ${number(kept)}` : count(kept, "text");
  const none = kept ? "The texts could not be read just now." : "No text is kept.";
  return html`<${Card} title="Kept texts" aside=${aside}>
    ${kept && texts ? table("Kept texts", columns, texts) : empty(none)}
    ${
      kept > 0 &&
      links(
        labelLink("Label the most useful ones", model, "traffic"),
        abstained > 0 && labelLink("Label the abstentions", model, "abstained"),
      )
    }
    <div class="actions">
      ${kept > 0 && button("Delete the texts", "/texts", `Delete all the kept texts of ${model}? ${staying}`)}
      ${button("Delete all traffic", "", `Delete all the counts, texts and feedback of ${model}? ${staying}`)}
    </div>
  <//>`;
}
