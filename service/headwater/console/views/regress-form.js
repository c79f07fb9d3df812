// A fit's form: its controls, of which only those that apply are shown, and its request.

import { Button, Menu, Text } from "../parts/controls.js";
import { exampleOf, isNumeric, nameOf } from "../parts/datasets.js";
import { Option, Options, makeForm } from "../parts/forms.js";
import { Generated } from "../parts/generated.js";
import { mainDatasetMenu } from "../parts/opening.js";
import { describe } from "../parts/schema.js";
import { html } from "../parts/ui.js";
import { columnOf, formulaOf, hasRandomEffects, mentions } from "./regress-formula.js";
import { Groupings, Interactions, Predictors } from "./regress-predictors.js";

// Each family's name, and the options that are its own.
const FAMILIES = {
  gaussian: ["Linear: a quantity"],
  binomial: ["Logistic: yes or no", "link", "event", "trials"],
  multinomial: ["Multinomial: a class", "reference"],
  ordinal: ["Ordinal: a rating", "link", "order"],
  poisson: ["Poisson: a count", "exposure"],
  quasi_poisson: ["Quasi-Poisson: a count", "exposure"],
  negative_binomial: ["Negative binomial: a count", "exposure"],
};
const FAMILY_OPTIONS = ["link", "event", "trials", "reference", "order", "exposure"];
const MIXED_FAMILIES = ["gaussian", "binomial", "poisson"];
const ONLY_WITHOUT_GROUPS = ["standard_errors", "penalty"];
const PENALTIES = {
  ridge: "Ridge",
  lasso: "Lasso",
  elastic_net: "Elastic net",
  firth: "Firth's, for separation",
};

const optionsOf = (family) => FAMILIES[family]?.slice(1) ?? [];
const cleared = (names) => Object.fromEntries(names.map((name) => [name, undefined]));

// The request's terms, with those that only the console has.
export const termsOf = ({ values, choices }) => ({
  ...values,
  interactions: choices.interactions,
  groups: choices.groups,
});
export const isMixed = (form) => hasRandomEffects(formulaOf(termsOf(form)));

export function fitForm(view, dataset, reading) {
  // An interaction or a random slope goes when its predictor is unticked.
  function choosePredictors(predictors, changes) {
    const isTicked = (name) => predictors.some((one) => columnOf(one) === name);
    const { interactions, groups } = view.choices;
    view.set({
      predictors,
      interactions: interactions?.filter((names) => names.every(isTicked)),
      groups: groups?.map((one) => ({ ...one, slopes: one.slopes?.filter(isTicked) })),
      ...changes,
    });
  }
  const chooseResponse = (response) =>
    choosePredictors(
      form.values.predictors.filter((one) => columnOf(one) !== response),
      { response, ...cleared(["family", "compare", ...FAMILY_OPTIONS]) },
    );
  function familyMenu({ value }) {
    const offered = isMixed(form) ? MIXED_FAMILIES : Object.keys(FAMILIES);
    const unsuited = (family) => FAMILY_OPTIONS.filter((one) => !optionsOf(family).includes(one));
    return html`<${Menu} label="Family" value=${value} choices=${offered.map((one) => [one, FAMILIES[one][0]])}
      onValue=${(family) => view.set({ family, ...cleared(unsuited(family)) })} />`;
  }
  // A data set's summary lists a column's commonest values, which may not be all of them.
  function classMenu(label, byDefault) {
    const { levels, distinct } = (dataset && responseOf(dataset, view.choices).column) ?? {};
    if (levels?.length !== distinct || !levels) return { label };
    const choices = [[undefined, byDefault], ...levels.map(({ value }) => value).sort()];
    return (props) => html`<${Menu} label=${label} choices=${choices} ...${props} />`;
  }
  const form = makeForm("POST /v1/regressions", view, {
    dataset,
    related: reading,
    defaults: dataset && guess(dataset, view.choices),
    omit: ["rows"],
    main: {
      dataset: mainDatasetMenu,
      response: ({ value }) =>
        html`<${Menu} label="Response" choices=${form.columns ?? []} value=${value} onValue=${chooseResponse} />`,
      predictors: ({ value }) =>
        html`<${Predictors} value=${value} onValue=${choosePredictors} dataset=${dataset} response=${form.values.response} />`,
      formula: ({ value, onValue }) =>
        html`<${Text} label="Formula" value=${value} onValue=${(text) => onValue(text.trim() || undefined)}
          hint=${"In place of the ticks, such as `y ~ a * b + ns(c, 4) + (1 | g)`."} />`,
      family: familyMenu,
      link: (props) =>
        html`<${Menu} label="Link" choices=${[
          [undefined, "Logit"],
          ["probit", "Probit"],
        ]} ...${props} />`,
      event: classMenu("Event", "The last in order"),
      reference: classMenu("Reference class", "The first in order"),
      trials: { hint: "The response then counts the successes." },
      order: { hint: "The classes from lowest to highest. Numbers need none." },
      exposure: { hint: "Its logarithm is the offset." },
      reml: { label: "Fit by REML", hint: "" },
      standard_errors: { hint: "", names: { classical: "Classical", HC3: "HC3: robust" } },
      validation: { label: "Cross-validate", hint: "" },
      penalty: (props) => html`<${Penalty} schema=${form.fields.penalty} ...${props} />`,
      name: { hint: "Stores the fit as a model, for predictions, effects and tables." },
      promote: { label: "Go live" },
    },
  });
  return form;
}

export function FitControls({ form }) {
  const { choices, set, columns } = form;
  const { formula, response, predictors, family } = form.values;
  const mixed = isMixed(form);
  const ticked = predictors.map(columnOf).filter((one) => typeof one === "string");
  const typed = columns.filter((one) => formula && one !== response && mentions(formula, one));
  const applies = (name) =>
    name === "reml"
      ? mixed && family === "gaussian"
      : FAMILY_OPTIONS.includes(name)
        ? optionsOf(family).includes(name)
        : !(mixed && ONLY_WITHOUT_GROUPS.includes(name));
  // An option that is set is always shown, so that it can be taken back.
  const names = ["family", ...FAMILY_OPTIONS, "reml", ...ONLY_WITHOUT_GROUPS, "validation"].filter(
    (name) => applies(name) || choices[name] !== undefined,
  );
  const edit = () =>
    set({ formula: formulaOf(termsOf(form)), interactions: undefined, groups: undefined });
  return html`
    ${
      !formula &&
      html`
      <${Options} form=${form} names=${["response", "predictors"]} />
      <${Interactions} columns=${ticked} value=${choices.interactions} onValue=${(interactions) => set({ interactions })} />
    `
    }
    <${Groupings} columns=${columns.filter((one) => one !== response)} slopes=${formula ? typed : ticked}
      value=${choices.groups} onValue=${(groups) => set({ groups })} />
    <${Option} form=${form} name="formula" />
    ${!formula && ticked.length > 0 && html`<${Button} onPress=${edit}>Edit these terms as a formula<//>`}
    <${Options} form=${form} names=${names} />
  `;
}

function Penalty({ schema, value, onValue }) {
  const type = value && (value.type ?? "ridge");
  const { properties } = describe(schema).open[0];
  const field = (name, label) =>
    html`<${Generated} key=${name} name=${name} label=${label} schema=${properties[name]} value=${value[name]}
      onValue=${(one) => onValue({ ...value, [name]: one })} />`;
  function choose(type) {
    if (!type || type === "firth") onValue(type && { type });
    else onValue({ ...value, type, l1_ratio: undefined });
  }
  return html`<div class="stack">
    <${Menu} label="Penalty" value=${type} onValue=${choose} choices=${[[undefined, "None"], ...Object.entries(PENALTIES)]} />
    ${
      type &&
      type !== "firth" &&
      html`<div class="nested" role="group" aria-label="Penalty options">
      ${field("lambda", "λ")}
      ${type === "elastic_net" && field("l1_ratio", "The lasso's share")}
      ${field("standardize", "Standardise")}
    </div>`
    }
  </div>`;
}

function responseOf({ columns }, choices) {
  const written = choices.formula?.split("~")[0].trim().replaceAll("`", "");
  const response = written ?? choices.response ?? (columns.find(isNumeric) ?? columns[0]).name;
  return { response, column: columns.find(({ name }) => name === response) };
}

// The first two columns of numbers, and the family that suits the response.
function guess(dataset, choices) {
  const numbers = dataset.columns.filter(isNumeric).map(nameOf);
  const { response, column } = responseOf(dataset, choices);
  const others =
    exampleOf(dataset) === "houses.csv" ? ["area", "rooms", "age"] : numbers.slice(1, 2);
  const ofClasses = column && !isNumeric(column) ? "multinomial" : "gaussian";
  const isBinomial = column?.distinct === 2 || /^cbind\(/.test(response);
  const family = isBinomial ? "binomial" : ofClasses;
  return { response, predictors: others.filter((one) => one !== response), family };
}
