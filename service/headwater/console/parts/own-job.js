// The job that a view started. The address holds it as `job`: its id and a hash of its request, so
// that a reload finds it, and its result is never shown as that of other choices.

import { jsonOnce } from "./api.js";
import { Button } from "./controls.js";
import { empty, link } from "./display.js";
import { JobCard } from "./job-card.js";
import { isUnfinished, useJob } from "./jobs.js";
import { Failure } from "./messages.js";
import { Result } from "./result.js";
import { storageChanged, useAction } from "./tasks.js";
import { html, useEffect } from "./ui.js";

// FNV-1a, of the fields in the order of their names.
function hashOf(body) {
  const given = Object.entries(body).filter(([, value]) => value !== undefined);
  const text = JSON.stringify(given.sort(([a], [b]) => (a < b ? -1 : 1)));
  const step = (hash, one) => Math.imul(hash ^ one.codePointAt(0), 0x01000193) >>> 0;
  return [...text].reduce(step, 0x811c9dc5).toString(36);
}

// `call` is what the present choices ask for, or false. `result` is theirs, once there is one.
// `start()` sends the call. `follow(job)` takes a job that was started otherwise for the same result.
export function useOwnJob({ choices, set }, call) {
  const task = useJob(choices.job?.id);
  const starting = useAction();
  const job = task.data;
  const request = call && hashOf(call.body);
  const isCurrent = Boolean(call) && choices.job?.request === request;
  const result = isCurrent && job?.status === "succeeded" ? job.result : undefined;
  const isWaiting = starting.busy || (isCurrent && (task.loading || (job && isUnfinished(job))));
  useEffect(() => void (result && storageChanged()), [result]);

  const follow = ({ id }) => set({ job: { id, request } });
  const start = call && (() => starting.run(async () => follow(await jsonOnce(call))));
  return { task, starting, isCurrent, isWaiting, result, start, follow };
}

export const StartButton = ({ own, children }) =>
  html`<${Button} class="primary" off=${!own.start || own.isWaiting} onPress=${own.start}>${children}<//>`;

// The job's progress or failure, and then `children(result)`. Until it starts, this shows `prompt`.
export function OwnJob({ own, form, prompt, children: show }) {
  const { task, starting, isCurrent, result, start: retry } = own;
  function card(job) {
    if (result) return show(result);
    if (!isCurrent && !isUnfinished(job)) {
      const earlier = link("The last job", "jobs", { job: job.id });
      return html`<p class="note">${earlier} had other choices.</p>`;
    }
    return html`<${JobCard} key=${job.id} job=${job} ...${isCurrent && { form, retry }} />`;
  }
  return html`
    <${Failure} error=${starting.error} form=${form} retry=${retry} again="Start again" />
    <${Result} task=${task} doing="Reading the job">${card}<//>
    ${own.start && !isCurrent && empty(prompt)}
  `;
}
