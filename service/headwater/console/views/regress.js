// Regress: pick columns or write a formula; get the table, the pictures and the warnings.

import { Button, Fold, Menu } from "../parts/controls.js";
import { exampleNote, exampleOf, isNumeric, nameOf, useDataset } from "../parts/datasets.js";
import { empty, link } from "../parts/display.js";
import { MoreOptions, Option, Options, makeForm } from "../parts/forms.js";
import { Frame } from "../parts/frame.js";
import { addVersion } from "../parts/jobs.js";
import { Failure, Notices } from "../parts/messages.js";
import { mainDatasetMenu } from "../parts/opening.js";
import { Result } from "../parts/result.js";
import { useAction, useCall } from "../parts/tasks.js";
import { html } from "../parts/ui.js";
import { useReading } from "../parts/uploads.js";
import { FitPictures } from "./regress-pictures.js";
import { Predictors, columnOf } from "./regress-predictors.js";
import { FitCard } from "./regress-result.js";

export const view = { title: "Regress", component: Regress, start: { dataset: "houses.csv" } };

const FAMILIES = {
  gaussian: "Linear: a quantity",
  binomial: "Logistic: yes or no",
  multinomial: "Multinomial: a class",
  poisson: "Poisson: a count",
  quasi_poisson: "Quasi-Poisson: a count",
  negative_binomial: "Negative binomial: a count",
  ordinal: "Ordinal: a rating",
};

function Regress({ choices, set }) {
  const source = useDataset(choices.dataset, set);
  const dataset = source.data;
  const form = fitForm({ choices, set }, dataset, useReading(dataset));
  // The fit on show has no name, so neither it nor its pictures or snippets store anything.
  const { name, promote, response, predictors, ...rest } = form.values;
  const body = rest.formula ? rest : { dataset: rest.dataset, response, predictors, ...rest };
  const call = dataset &&
    (rest.formula || predictors?.length > 0) && {
      path: "v1/regressions",
      body,
      python: ["fit = client.fit"],
      then: ["print(fit.to_polars())"],
    };
  const task = useCall(call);

  const controls = html`
    <${Option} form=${form} name="dataset" />
    ${
      dataset &&
      html`
      ${!rest.formula && html`<${Options} form=${form} names=${["response", "predictors"]} />`}
      <${Options} form=${form} names=${["formula", "family", "standard_errors", "validation", "penalty"]} />
      <${MoreOptions} form=${form} />
      ${call && html`<${Keep} form=${form} call=${call} />`}
    `
    }
  `;
  const show = (fit, sent) => html`
    <${Notices} list=${fit.notices} form=${form} />
    <${FitCard} fit=${fit} />
    <${FitPictures} fit=${fit} body=${sent.body} form=${form} />
  `;
  return html`<${Frame} title="Regress" controls=${controls} calls=${[call]}
    lede="Explain one column by others. The fit follows your choices at once.">
    <${Result} task=${source} doing="Reading the columns">${exampleNote}<//>
    <${Result} task=${task} doing="Fitting" form=${form}>${show}<//>
    ${dataset && !call && empty("Tick at least one predictor, or write a formula.")}
  <//>`;
}

function fitForm(view, dataset, reading) {
  const chooseResponse = (response) => {
    const predictors = form.values.predictors.filter((one) => columnOf(one) !== response);
    view.set({ response, predictors, family: undefined, event: undefined, reference: undefined });
  };
  const form = makeForm("POST /v1/regressions", view, {
    dataset,
    related: reading,
    defaults: dataset && guess(dataset, view.choices),
    omit: ["rows"],
    main: {
      dataset: mainDatasetMenu,
      response: ({ value }) =>
        html`<${Menu} label="Response" choices=${form.columns ?? []} value=${value} onValue=${chooseResponse} />`,
      predictors: (props) =>
        html`<${Predictors} ...${props} dataset=${dataset} response=${form.values.response} />`,
      formula: { hint: "In place of the ticks, such as `y ~ a * b + log(c)`." },
      family: { names: FAMILIES, hint: "" },
      standard_errors: { hint: "", names: { classical: "Classical", HC3: "HC3: robust" } },
      validation: { label: "Cross-validate", hint: "" },
      penalty: { hint: "" },
      name: { hint: "Stores the fit as a model, which then predicts for new values." },
      promote: { label: "Go live" },
    },
  });
  return form;
}

// The first two columns of numbers, and the family that suits the response.
function guess(dataset, choices) {
  const numbers = dataset.columns.filter(isNumeric).map(nameOf);
  const written = choices.formula?.split("~")[0].trim().replaceAll("`", "");
  const response = written ?? choices.response ?? numbers[0] ?? dataset.columns[0].name;
  const others =
    exampleOf(dataset) === "houses.csv" ? ["area", "rooms", "age"] : numbers.slice(1, 2);
  const column = dataset.columns.find(({ name }) => name === response);
  const ofClasses = column && !isNumeric(column) ? "multinomial" : "gaussian";
  const family = column?.distinct === 2 ? "binomial" : ofClasses;
  return { response, predictors: others.filter((one) => one !== response), family };
}

function Keep({ form, call }) {
  const storing = useAction();
  const { name = "", promote } = form.values;
  const named = { ...call, body: { ...call.body, name, promote } };
  const store = async () => {
    const fit = await addVersion(named);
    return fit && { ...fit, sent: JSON.stringify(named) };
  };
  const { model, version, promotion, sent } = storing.data ?? {};
  const run = () => storing.run(store);
  const isStored = sent === JSON.stringify(named);
  const live = promotion?.promoted === false ? `, but not live. ${promotion.reason}` : ".";
  return html`<${Fold} title="Keep this fit" startsOpen=${Boolean(name)}>
    <${Options} form=${form} names=${["name", "promote"]} />
    <${Button} class="primary" off=${storing.busy || isStored} onPress=${run}>
      ${storing.busy ? "Storing…" : "Store"}
    <//>
    <div role="status">
      ${
        isStored &&
        html`<p class="done">Stored as ${link(`${model}@${version}`, "models", { model, version })}${live}</p>`
      }
    </div>
    <${Failure} error=${storing.error} form=${form} retry=${run} />
  <//>`;
}
