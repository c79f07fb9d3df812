// A task's outcome. While the next one loads, the last stays in place, dimmed, and keeps the focus.

import { modelPath } from "./api.js";
import { Failure } from "./messages.js";
import { percent } from "./numbers.js";
import { useCall } from "./tasks.js";
import { html } from "./ui.js";

const POLL = 600; // milliseconds

// `children` is a function of the task's data, and of the inputs that gave it. `form` offers the
// options that an error names. `model` is watched for a download on its first use.
export function Result({ task, doing, form, model, children: show }) {
  const { data, error, inputs } = task.last;
  const state = task.loading ? "loading" : error ? "error" : "ready";
  return html`<div class="stage" data-state=${state}>
    <div class="status" role="status">
      ${task.loading && html`<${Waiting} doing=${doing} model=${model} />`}
    </div>
    <div class="content" aria-busy=${task.loading}>
      <${Failure} error=${error} form=${form} retry=${task.reload} />
      ${data !== undefined && show?.(data, inputs)}
    </div>
  </div>`;
}

function Waiting({ doing, model }) {
  const poll = ({ loaded }) => !loaded && POLL;
  const { data } = useCall(model && { path: modelPath(model) }, { delay: POLL, poll });
  const text =
    data?.download != null
      ? html`${`Downloading ${model}, on its first use only: ${percent(data.download, 0)}`}
          <progress value=${data.download} aria-label="Download" />`
      : `${data && !data.loaded ? `Loading ${model}` : doing}…`;
  return html`<span class="waiting">${text}</span>`;
}
