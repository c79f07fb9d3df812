// The controls for `off_topic_rate` and `target`, and what a report says of them.

import { field, more, percentInput, select, shareOf } from "../parts/controls.js";
import { card, figures, table } from "../parts/display.js";
import { html } from "../parts/dom.js";
import { count, fixed, percent } from "../parts/numbers.js";

const INHERIT = ["", "As the live version, if any"];
const MEASURES = {
  precision: ["Precision", "at least"],
  recall: ["Recall", "at least"],
  false_positive_rate: ["False-positive rate", "at most"],
};

// `read` gives the request's fields: undefined keeps the live version's, and null turns one off.
export function safeguardControls(onchange) {
  const offTopic = select([INHERIT, ["off", "Answer them"], ["on", "Turn them away"]]);
  const rate = percentInput({ value: 2, min: 0.1, max: 50, required: true });
  const measures = Object.entries(MEASURES).map(([name, words]) => [name, words.join(" ")]);
  const measure = select([INHERIT, ["off", "None"], ...measures]);
  const label = html("input", { required: true });
  const value = percentInput({ required: true });
  const rateField = html(
    "fieldset",
    field("On-topic texts given up, %", rate, "The more you give up, the more is turned away."),
  );
  const targetFields = html("fieldset.row", field("Of the label", label), field("Value, %", value));
  const element = more(
    "Off-topic texts, and a target",
    field("Off-topic texts", offTopic),
    rateField,
    field("Target", measure),
    targetFields,
  );

  function showFields() {
    rateField.hidden = rateField.disabled = offTopic.value !== "on";
    targetFields.hidden = targetFields.disabled = !(measure.value in MEASURES);
  }

  const chosen = (menu, setting) =>
    menu.value === "off" ? null : menu.value ? setting : undefined;
  const read = () => ({
    off_topic_rate: chosen(offTopic, shareOf(rate)),
    target: chosen(measure, { label: label.value.trim(), [measure.value]: shareOf(value) }),
  });
  element.addEventListener("change", () => {
    showFields();
    onchange();
  });
  showFields();
  return { element, read };
}

const range = (interval) => interval.map((end) => percent(end)).join(" to ");

export const safeguardCards = ({ off_topic: offTopic, target }) => [
  offTopic &&
    card(
      "Off-topic texts are turned away",
      `Threshold chosen on ${count(offTopic.rows, "held-out text")}`,
      figures([
        ["On-topic texts given up", percent(offTopic.rate), `90%: ${range(offTopic.interval)}`],
      ]),
    ),
  target && targetCard(target),
];

function targetCard(target) {
  const [name, bound] = MEASURES[target.measure];
  const cell = (rates) => (measure) => {
    const { value, interval } = rates[measure];
    return [percent(value), interval && html("small.below", range(interval))];
  };
  const columns = [
    ["With 90% intervals", (measure) => MEASURES[measure][0], "words"],
    ["With the target", cell(target.with_threshold)],
    ["Without", cell(target.without_threshold)],
  ];
  const wanted = `${name} of “${target.label}” ${bound} ${percent(target.value)}`;
  return card(
    "Target",
    `The label is given from a probability of ${fixed(target.threshold, 3)}`,
    html(target.met ? "p.done" : "p.alarm", `${wanted}: ${target.met ? "met" : "not met"}.`),
    table("What the target costs", columns, Object.keys(MEASURES)),
  );
}
