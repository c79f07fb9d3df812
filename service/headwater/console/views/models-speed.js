// What decides a model's speed: its fast stage, the choice of its encoder, and how it is run.

import { Fold, withCode } from "../parts/controls.js";
import { Card, figures, table } from "../parts/display.js";
import { count, fixed, number, percent } from "../parts/numbers.js";
import { html } from "../parts/ui.js";

const TRIALS = {
  chosen: "Chosen",
  tried: "Tried",
  too_slow: "Too slow",
  unavailable: "Unavailable",
};
const PATHS = {
  tuned: "Headwater's tuned path",
  transformers: "transformers",
  other: "Its own code",
};

export const fastCard = ({ share, accuracy, encoder_accuracy, expected_loss, rows }) =>
  html`<${Card} title="Fast stage" aside="On ${count(rows, "held-out row")}">
    ${figures([
      ["Texts that it answers", percent(share)],
      ["Accuracy with it", percent(accuracy)],
      ["Encoder alone", percent(encoder_accuracy)],
      ["Expected loss on new texts", `${fixed(100 * expected_loss)} points`],
    ])}
  <//>`;

export function baseCard({ trials, rows, max_latency_ms: budget }) {
  const outcome = ({ status, reason }) => [
    TRIALS[status],
    reason && html`<small class="below">${withCode(reason)}</small>`,
  ];
  const columns = [
    ["Encoder", ({ base }) => base, "words"],
    ["Outcome", outcome, "words"],
    ["Score", ({ score }) => fixed(score, 3)],
    ["Loss", ({ loss }) => fixed(loss, 3)],
    ["ms a text", ({ latency_ms: latency }) => number(latency, 3)],
  ];
  const within = budget == null ? "" : ` among those that take at most ${number(budget, 3)} ms`;
  return html`<${Card} title="Choice of encoder" aside="Each frozen, on the same ${count(rows, "row")}">
    ${table("Encoders tried", columns, trials, { stacks: true })}
    <small>The loss decides${within}.</small>
  <//>`;
}

export function Execution({ model: { execution, precision } }) {
  if (!execution)
    return html`<small>It is not loaded. Once it has answered a request, this says how it runs.</small>`;
  const { path, path_reason, precision_reason, attention, kernels } = execution;
  const columns = [
    ["Layers", ({ layer }) => layer, "words"],
    ["Tokens in a batch", ({ rows }) => rows, "words"],
    ["Kernel", ({ kernel }) => kernel, "words"],
    ["Why", ({ reason }) => reason, "words"],
  ];
  const line = (name, text) => text && html`<p><strong>${name}:</strong> ${withCode(text)}</p>`;
  return html`<${Fold} title="How it runs: ${[PATHS[path], precision].filter(Boolean).join(", ")}">
    ${line("Path", path_reason)}${line("Precision", precision_reason)}${line("Attention", attention)}
    ${kernels.length > 0 && table("Kernels", columns, kernels, { stacks: true })}
  <//>`;
}
