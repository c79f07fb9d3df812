// Regress: pick columns; get the table, the plots and warnings.

import { json } from "../parts/api.js";
import { checkField, checkbox, field, frame, more, offer, select } from "../parts/controls.js";
import { DatasetMenu, isNumeric, nameOf } from "../parts/datasets.js";
import { html, replace } from "../parts/dom.js";
import { Snippets, pythonCall } from "../parts/snippets.js";
import { Stage } from "../parts/stage.js";
import { fitResult } from "./regress-result.js";

const FAMILIES = [
  ["gaussian", "Linear: a quantity"],
  ["binomial", "Logistic: yes or no"],
  ["multinomial", "Multinomial: a class"],
  ["poisson", "Poisson: a count"],
];
// How a column of numbers may enter the model.
const SHAPES = {
  linear: null,
  quadratic: { degree: 2 },
  cubic: { degree: 3 },
  log: { transform: "log" },
  category: { categorical: true },
};
const EXAMPLE = { response: "price", predictors: ["area", "rooms", "age"] };

export function regress() {
  const stage = new Stage();
  const snippets = new Snippets();
  const datasets = new DatasetMenu("houses.csv", () => refresh());
  const response = select([], () => {
    if (dataset) matchResponse();
    update();
  });
  const family = select(FAMILIES, () => update());
  const list = html("div.predictors");
  const ridge = checkbox({ onchange: () => update() });
  const validate = checkbox({ onchange: () => update() });
  const robust = checkbox({ onchange: () => update() });
  const name = html("input", { placeholder: "Such as prices", pattern: "[\\w.\\-]{1,64}" });
  let dataset; // undefined while one is being read
  let offered; // the id of the data set whose columns the menus hold
  let predictors = [];

  function offerColumns() {
    const { columns } = dataset;
    offered = dataset.id;
    const numbers = columns.filter(isNumeric).map(nameOf);
    const start =
      datasets.example === "houses.csv"
        ? EXAMPLE
        : { response: numbers[0], predictors: [numbers[1]] };
    offer(response, columns.map(nameOf), start.response);
    predictors = columns.map((column) =>
      predictor(column, start.predictors.includes(column.name), update),
    );
    replace(
      list,
      predictors.map(({ element }) => element),
    );
    matchResponse();
  }

  function matchResponse() {
    const column = dataset.columns.find((one) => one.name === response.value);
    family.value =
      column.distinct === 2 ? "binomial" : isNumeric(column) ? "gaussian" : "multinomial";
    for (const one of predictors) one.element.hidden = one.name === column.name;
  }

  function update(storeAs) {
    robust.disabled = ridge.checked; // a penalised fit has no standard errors
    if (!dataset) return;
    const body = {
      dataset: dataset.id,
      response: response.value,
      predictors: predictors.flatMap((one) => one.term()),
      family: family.value,
      penalty: ridge.checked ? { type: "ridge", lambda: "cv" } : undefined,
      validation: validate.checked ? { method: "kfold" } : undefined,
      standard_errors: robust.checked && !ridge.checked ? "HC3" : undefined,
    };
    if (!body.predictors.length) {
      snippets.show();
      return stage.empty("Tick at least one predictor.");
    }
    const stored = { ...body, name: storeAs };
    const python = [pythonCall("fit = client.fit", stored), "print(fit.coefficients)"];
    const call = { path: "v1/regressions", body: stored, python };
    const numeric = predictors.filter((one) => one.isNumber()).map((one) => one.name);
    snippets.show(call);
    stage.run("Fitting", async (signal) =>
      fitResult(await json(call, signal), body, numeric, signal),
    );
  }

  function refresh(wanted) {
    dataset = undefined;
    const load = async (signal) => {
      await datasets.list(wanted, signal);
      dataset = await datasets.read(signal);
      if (dataset.id !== offered) offerColumns();
    };
    stage.run("Reading the columns", load, { next: update });
  }

  const element = frame({
    title: "Regress",
    lede: "Explain one column by others. The fit follows your choices at once.",
    controls: [
      field("Data set", datasets.element),
      field("Response", response),
      field("Family", family),
      html("fieldset", html("legend", "Predictors"), list),
      checkField("Cross-validate", validate),
      checkField("Ridge penalty", ridge),
      checkField("Robust standard errors", robust),
      more(
        "Keep this fit",
        field("Name", name, "Stores it as a model that /v1/predict serves."),
        html("button", "Store"),
      ),
    ],
    results: stage.element,
    snippets,
    submit: () => (name.value ? update(name.value) : name.focus()),
  });
  return { element, refresh };
}

function predictor(column, checked, update) {
  const { name } = column;
  const box = checkbox({ checked, onchange: () => update() });
  const shape = select(Object.keys(SHAPES), () => {
    box.checked = true;
    update();
  });
  shape.ariaLabel = `Shape of ${name}`;
  const element = html(
    "div",
    checkField(name, box),
    isNumeric(column) ? shape : html("small", column.type),
  );
  const used = () => box.checked && !element.hidden;
  return {
    name,
    element,
    term: () =>
      used() ? [SHAPES[shape.value] ? { column: name, ...SHAPES[shape.value] } : name] : [],
    isNumber: () => used() && isNumeric(column) && shape.value !== "category",
  };
}
