// Erase: find every stored text that holds a string, and then erase them. The string is only ever
// in this view's memory, and not in the address or the browser's storage. `choices.job` is the erasure.

import { idempotencyKey, json } from "../parts/api.js";
import { Button, Text } from "../parts/controls.js";
import { empty } from "../parts/display.js";
import { forgetFiles } from "../parts/files.js";
import { Option, makeForm } from "../parts/forms.js";
import { Frame } from "../parts/frame.js";
import { JobCard } from "../parts/job-card.js";
import { resultOf, useJob } from "../parts/jobs.js";
import { Failure } from "../parts/messages.js";
import { count } from "../parts/numbers.js";
import { forgetChoices } from "../parts/opening.js";
import { ask } from "../parts/question.js";
import { Result } from "../parts/result.js";
import { useAction } from "../parts/tasks.js";
import { html, useEffect, useState } from "../parts/ui.js";
import { Findings } from "./erase-findings.js";

export const view = { title: "Erase", component: Erase, role: "admin", tab: "Team" };

const callFor = (body) => ({
  path: "v1/erasures",
  body,
  python: ["job = client.erase"],
  then: ["print(job.result)"],
});

function Erase({ choices, set }) {
  const [draft, setDraft] = useState({});
  const edit = (changes) => setDraft((before) => ({ ...before, ...changes }));
  const form = makeForm(
    "POST /v1/erasures",
    { choices: draft, set: edit },
    {
      omit: ["dry_run"],
      main: {
        containing: ({ value }) =>
          html`<${Text} live label="Texts that hold" rows="3" value=${value}
          hint="Such as a name, an address or a whole message. Case and spacing are ignored."
          onValue=${(containing) => edit({ containing, force: undefined })} />`,
        force: { label: "Even if it is very short or common", hint: "" },
      },
    },
  );
  const { containing = "" } = draft;
  const [finding, erasing] = [useAction(), useAction()];
  const found = draft.found?.containing === containing && draft.found;
  const dryRun = containing.trim() !== "" && callFor({ containing, dry_run: true });
  const task = useJob(choices.job);
  useEffect(
    () => void (task.data?.status === "succeeded" && setDraft({})),
    [task.data?.status, choices.job],
  );

  async function find(signal) {
    set({ job: undefined }, true);
    const result = await resultOf(await json(dryRun), signal);
    edit({ found: { containing, result, key: idempotencyKey() } });
  }

  async function erase() {
    const question = `Erase ${count(found.result.texts, "text")}, and every copy in reports and jobs? This cannot be undone.`;
    if (!(await ask(question, "Erase"))) return;
    forgetChoices(); // they may hold the text, and so may any uploaded file
    await forgetFiles();
    // After a lost reply, the same key finds the same job.
    const job = await json({ ...callFor(form.values), headers: { "Idempotency-Key": found.key } });
    edit({ found: undefined });
    set({ job: job.id });
  }

  const runFind = () => finding.run(find);
  const runErase = () => erasing.run(erase);
  const controls = html`
    <${Option} form=${form} name="containing" />
    <${Button} class="primary" off=${!dryRun || finding.busy} onPress=${runFind}>Find them<//>
    <small role="status">${finding.busy ? "Searching all that is stored…" : "Finding changes nothing."}</small>
  `;
  const outcome = (job) => html`
    <${JobCard} key=${job.id} job=${job} form=${form} retry=${dryRun && runFind} />
    ${job.result && html`<${Findings} result=${job.result} />`}
  `;
  // Only the dry run is shown as code, so that pasting it erases nothing.
  return html`<${Frame} title="Erase" lede="Remove a person's text from everywhere that it is stored."
    controls=${controls} calls=${[dryRun]}>
    <${Failure} error=${finding.error} form=${form} retry=${dryRun && runFind} />
    ${
      found &&
      html`<${Findings} result=${found.result} form=${form} isCurrent>
      <div class="actions"><${Button} class="primary" off=${erasing.busy} onPress=${runErase}>Erase them<//></div>
      <${Failure} error=${erasing.error} form=${form} retry=${runErase} again="Erase again" />
    <//>`
    }
    <${Result} task=${task} doing="Reading the job">${outcome}<//>
    ${!found && !choices.job && empty("Type the text and press Find them. You will see what would go before anything does.")}
  <//>`;
}
