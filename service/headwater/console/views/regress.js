// Regress: pick columns or write a formula; get the fit, its effects, comparisons and tables.

import { Button, Check, Fold } from "../parts/controls.js";
import { exampleNote, useDataset } from "../parts/datasets.js";
import { Card, empty, link } from "../parts/display.js";
import { MoreOptions, Option, Options } from "../parts/forms.js";
import { Frame } from "../parts/frame.js";
import { addVersion } from "../parts/jobs.js";
import { Failure, Notices } from "../parts/messages.js";
import { OwnJob, StartButton, useOwnJob } from "../parts/own-job.js";
import { Result } from "../parts/result.js";
import { useAction, useCall, useStored } from "../parts/tasks.js";
import { html, useEffect } from "../parts/ui.js";
import { useReading } from "../parts/uploads.js";
import { Comparison } from "./regress-comparison.js";
import { Effects } from "./regress-effects.js";
import { FitControls, fitForm, isMixed, termsOf } from "./regress-form.js";
import { formulaOf, termFields } from "./regress-formula.js";
import { FitPictures } from "./regress-pictures.js";
import { FitCard, referenceOf, storedFitCall } from "./regress-result.js";
import { PaperTable } from "./regress-table.js";

export const view = { title: "Regress", component: Regress, start: { dataset: "houses.csv" } };

const SECTIONS = [
  [undefined, "The fit"],
  ["effects", "Effects"],
  ["compare", "Compare models"],
  ["table", "Table for a paper"],
];
// From this many rows, a fit that searches or repeats waits for a button and runs as a job.
const LONG_ROWS = 20_000;

function Regress({ choices, set }) {
  const view = { choices, set };
  const source = useDataset(choices.dataset, set);
  const dataset = source.data;
  const form = fitForm(view, dataset, useReading(dataset));
  const asJob = choices.as_job ?? Boolean(dataset && isLong(form, dataset));
  const call = dataset && fitCall(form, asJob);
  const isFitShown = !["compare", "table"].includes(choices.show);
  const task = useCall(!asJob && call);
  const own = useOwnJob(view, asJob && call);
  const fit = asJob ? own.result : task.data;
  const storedTask = useStoredFit(view, own.result);
  const stored = fit && storedTask.data && isSameFit(fit, storedTask.data) && storedTask.data;
  const needsStoring = choices.show === "effects" && !stored;
  const keep = html`<${Keep} form=${form} call=${call} stored=${stored} own=${asJob && own} />`;

  const controls = html`
    <${Option} form=${form} name="dataset" />
    ${
      dataset &&
      html`
      <${FitControls} form=${form} />
      <${MoreOptions} form=${form} />
      <${Check} label="Fit as a job" value=${asJob} onValue=${(on) => set({ as_job: on })}
        hint="For a long fit. It shows progress, can be cancelled, and outlives this page." />
      ${asJob && html`<${StartButton} own=${own}>Fit<//>`}
      ${call && !needsStoring && html`<${Fold} title="Keep this fit" startsOpen=${Boolean(form.values.name)}>${keep}<//>`}
    `
    }
  `;
  function show(fit, sent) {
    if (choices.show !== "effects") {
      return html`
        <${Notices} list=${fit.notices} form=${form} />
        <${FitCard} fit=${fit} />
        <${FitPictures} fit=${fit} body=${sent.body} form=${form} onRequest=${asJob} />
      `;
    }
    if (stored) return html`<${Effects} fit=${stored} view=${view} />`;
    if (storedTask.loading) return html`<${Result} task=${storedTask} doing="Reading the fit" />`;
    return html`<${Card} title="Effects are of a stored fit">
      <p>Store <code>${fit.formula}</code> to get its slopes, marginal means and contrasts.</p>
      ${keep}
    <//>`;
  }
  const section = ([name, title]) =>
    html`<${Button} aria-current=${choices.show === name ? "true" : undefined} onPress=${() => set({ show: name })}>${title}<//>`;
  return html`<${Frame} title="Regress" controls=${controls} calls=${[(!choices.show || needsStoring) && call]}
    lede="Explain one column by others, and take the result to a paper.">
    <div class="sections" role="group" aria-label="Show">${SECTIONS.map(section)}</div>
    <${Result} task=${source} doing="Reading the columns">${exampleNote}<//>
    ${
      asJob
        ? html`<${OwnJob} own=${own} form=${form} prompt="Press Fit. The job and its result will show here.">
          ${(result) => isFitShown && show(result, call)}
        <//>`
        : isFitShown && html`<${Result} task=${task} doing="Fitting" form=${form}>${show}<//>`
    }
    ${dataset && !call && empty("Tick at least one predictor, or write a formula.")}
    ${
      choices.show === "compare" &&
      call &&
      html`<${Comparison} form=${form} formula=${formulaOf(termsOf(form))} onRequest=${asJob} />`
    }
    ${choices.show === "table" && html`<${PaperTable} view=${view} stored=${stored} />`}
  <//>`;
}

// The fit on show has no name, so neither it nor its pictures or snippets store anything.
function fitCall(form, asJob) {
  const { dataset, name, promote, formula, response, predictors, ...options } = form.values;
  const terms = termFields(termsOf(form));
  return (
    terms && {
      path: "v1/regressions",
      body: { dataset, ...terms, ...options },
      headers: asJob ? { Prefer: "respond-async" } : undefined,
      python: ["fit = client.fit"],
      then: ["print(fit)"],
    }
  );
}

function isLong(form, { rows }) {
  const { selection, penalty, solver = "direct" } = form.values;
  const repeats = isMixed(form) || selection || penalty || solver !== "direct";
  return repeats && rows >= LONG_ROWS;
}

// The fit that was last stored from this view, by a job or at once.
function useStoredFit({ choices, set }, ofJob) {
  const wanted = ofJob?.model ? referenceOf(ofJob) : choices.stored;
  useEffect(() => void (wanted !== choices.stored && set({ stored: wanted }, true)), [wanted]);
  return useStored(wanted && storedFitCall(wanted));
}

// To six digits, since a job's threads may sum in another order.
function isSameFit(...fits) {
  const numbers = ({ estimate, std_error }) =>
    [estimate, std_error].map((one) => one?.toPrecision(6));
  const [first, second] = fits.map(({ formula, family, n, coefficients }) =>
    JSON.stringify([formula, family, n, coefficients.map(numbers)]),
  );
  return first === second;
}

// With `own`, a job fits it again and stores it.
function Keep({ form, call, stored, own }) {
  const storing = useAction();
  const { name = "", promote } = form.values;
  async function store() {
    const reply = await addVersion({ ...call, body: { ...call.body, name, promote } });
    if (reply && own) own.follow(reply);
    else if (reply) form.set({ stored: referenceOf(reply) }, true);
  }
  const run = () => storing.run(store);
  const isBusy = storing.busy || own.isWaiting;
  const { model, version, promotion } = stored || {};
  const live = promotion?.promoted === false ? `, but not live. ${promotion.reason}` : ".";
  return html`
    <${Options} form=${form} names=${["name", "promote"]} />
    <${Button} class="primary" off=${isBusy || model === name} onPress=${run}>
      ${storing.busy ? "Storing…" : "Store"}
    <//>
    <div role="status">
      ${
        stored &&
        html`<p class="done">Stored as ${link(referenceOf(stored), "models", { model, version })}${live}</p>`
      }
    </div>
    <${Failure} error=${storing.error} form=${form} retry=${run} />
  `;
}
