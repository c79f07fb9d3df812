// Starting jobs, and following them.

import { ApiError, isUnanswered, jobPath, json, jsonOnce, pause } from "./api.js";
import { MODEL_LIST } from "./models.js";
import { ask } from "./question.js";
import { storageChanged, useCall } from "./tasks.js";

export const JOB_LIST = { path: "v1/jobs" };
const POLL = { running: 500, queued: 1000 }; // milliseconds
const PROMOTIONS = {
  if_better: "takes its place if it is no worse",
  always: "takes its place",
  never: "does not go live",
};

export const isUnfinished = ({ status }) => status in POLL;

// Sends a call that stores a version of the model `name`, and asks first if there is such a model,
// or a job that makes one. Resolves to the reply, or to nothing if the user declines.
export async function addVersion(call, name = call.body.name, promote = call.body?.promote) {
  if (!isUnanswered(call) && !(await agreed(name, promote))) return undefined;
  const reply = await jsonOnce(call);
  storageChanged();
  return reply;
}

async function agreed(name, promote = "if_better") {
  const [models, jobs] = await Promise.all([json(MODEL_LIST), json(JOB_LIST)]);
  const live = models.data.find(({ id, origin }) => id === name && origin === "stored");
  const isComing = jobs.data.some((job) => job.name === name && isUnfinished(job));
  if (!live && !isComing) return true;
  const state = live ? `${name}@${live.version} is live` : `A job is already making ${name}`;
  return ask(`${state}. Add a version, which ${PROMOTIONS[promote]}?`, "Add a version");
}

// The task that follows a job until it ends.
export const useJob = (id) =>
  useCall(id && { path: jobPath(id) }, { poll: ({ status }) => POLL[status] });

// Resolves to the job's result. A job outlives a restart of the server, so this waits through one.
export async function resultOf(job, signal, onProgress) {
  for (let wait = 150; isUnfinished(job); wait = Math.min(1.3 * wait, POLL.queued)) {
    onProgress?.(job);
    await pause(wait, signal);
    job = await json({ path: jobPath(job.id) }, signal).catch((error) => {
      if (!error.isTransient) throw error;
      return job;
    });
  }
  if (job.status === "succeeded") return job.result;
  throw new ApiError(job.error ?? { message: "The job was cancelled." });
}
