// Jobs: each with its outcome, newest first; or one with its whole result.

import { go } from "../parts/address.js";
import { jobPath, remove } from "../parts/api.js";
import { Button, Fold, Menu } from "../parts/controls.js";
import { empty, link, links } from "../parts/display.js";
import { Frame } from "../parts/frame.js";
import { JobCard, STATUSES } from "../parts/job-card.js";
import { JOB_LIST, isUnfinished } from "../parts/jobs.js";
import { ActionFailure, Notices } from "../parts/messages.js";
import { ask } from "../parts/question.js";
import { Result } from "../parts/result.js";
import { storageChanged, useAction, useStored } from "../parts/tasks.js";
import { html } from "../parts/ui.js";

export const view = { title: "Jobs", component: Jobs };

const PAGE = 20;
const POLL = 5000; // milliseconds, for jobs that others start

function Jobs({ choices: { job: id, status, cursor } }) {
  const listing = { ...JOB_LIST, query: { status, limit: PAGE, cursor } };
  const call = id
    ? { path: jobPath(id), python: ["job = client.job", id], then: ["print(job.status)"] }
    : { ...listing, python: ["jobs = client.jobs"], then: ["print(*jobs, sep='\\n')"] };
  const task = useStored(call, { poll: () => !id && POLL });
  const controls = id
    ? links(link("All jobs", "jobs"))
    : html`<${Menu} label="Show" value=${status} onValue=${(one) => go("jobs", { status: one })}
        choices=${[[undefined, "All jobs"], ...Object.entries(STATUSES)]} />`;
  const page = ({ data, next_cursor: next }) => [
    data.map((job) => html`<${JobCard} key=${job.id} job=${job} />`),
    !data.length && empty("There is no such job. Training, importing and storing a fit make them."),
    links(
      cursor && link("Newest jobs", "jobs", { status }),
      next && link("Older jobs", "jobs", { status, cursor: next }),
    ),
  ];
  // The client pages by itself, and takes no cursor.
  return html`<${Frame} title="Jobs" lede="See what is running, and how each job ended."
    controls=${controls} calls=${[!cursor && call]}>
    <${Result} task=${task} doing="Reading">
      ${(reply) => (reply.id ? html`<${Job} key=${reply.id} job=${reply} />` : page(reply))}
    <//>
  <//>`;
}

function Job({ job }) {
  const deleting = useAction();
  async function erase() {
    const question = "Delete this job's record and result? Its model or data set stays.";
    if (!(await ask(question, "Delete the record"))) return;
    await remove(jobPath(job.id));
    go("jobs", {}, true);
    storageChanged();
  }
  return html`<${JobCard} job=${job}>
    <${Notices} list=${job.result?.notices} />
    ${
      job.result &&
      html`<${Fold} title="The whole result">
      <pre tabindex="0" role="group" aria-label="Result">${JSON.stringify(job.result, null, 2)}</pre>
    <//>`
    }
    ${
      !isUnfinished(job) &&
      html`<div class="actions"><${Button} onPress=${() => deleting.run(erase)}>Delete<//></div>`
    }
    <${ActionFailure} action=${deleting} />
  <//>`;
}
