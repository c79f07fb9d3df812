// Writes the chosen terms in the API's formula notation.
// Besides the API's own forms, a predictor may be {column, spline: its degrees of freedom}.
// A grouping is {group, within?, slopes?, uncorrelated?}, and an interaction is a list of columns.

export const columnOf = (predictor) => predictor.column ?? predictor;

const quoted = (name) =>
  /^[\p{L}_][\p{L}\d_.]*$/u.test(name) ? name : `\`${name.replace(/[`\\]/g, "\\$&")}\``;

function termOf(predictor) {
  if (typeof predictor === "string") return quoted(predictor);
  if (predictor.interaction) return predictor.interaction.map(termOf).join(":");
  const { column, categorical, reference, text, transform, standardize, degree, spline } =
    predictor;
  let term = quoted(column);
  if (text) return `text(${term})`;
  if (reference != null) return `factor(${term}, ref=${JSON.stringify(String(reference))})`;
  if (categorical) return `factor(${term})`;
  if (transform) term = `${transform}(${term})`;
  if (standardize) term = `scale(${term})`;
  if (spline) return `ns(${term}, ${spline})`;
  return degree > 1 ? `poly(${term}, ${degree}, raw=TRUE)` : term;
}

// A typed `formula` takes the place of the ticks and their interactions. Groupings add to either.
export function formulaOf({ formula, response, predictors = [], interactions = [], groups = [] }) {
  const ticked = (name) => !formula && predictors.find((one) => columnOf(one) === name);
  const shaped = (name) => termOf(ticked(name) || name);
  function random({ group, within, slopes = [], uncorrelated }) {
    const effects = ["1", ...slopes.map(shaped)].join(" + ");
    const bar = uncorrelated && slopes.length ? "||" : "|";
    return `(${effects} ${bar} ${[within, group].filter(Boolean).map(quoted).join("/")})`;
  }
  const bars = groups.filter(({ group }) => group).map(random);
  if (formula) return [formula, ...bars].join(" + ");
  const products = interactions.map((names) => names.map(shaped).join(":"));
  return `${termOf(response)} ~ ${[...predictors.map(termOf), ...products, ...bars].join(" + ")}`;
}

// The request's fields for these terms. Plain ticks stay `response` and `predictors`.
export function termFields(terms) {
  const { formula, response, predictors = [], interactions = [], groups = [] } = terms;
  const needsFormula =
    formula ||
    interactions.length ||
    groups.some(({ group }) => group) ||
    predictors.some(({ spline }) => spline);
  return needsFormula
    ? { formula: formulaOf(terms) }
    : predictors.length > 0 && { response, predictors };
}

// The response, and then each term that is added. A sign in brackets or quotes separates nothing.
function partsOf(formula) {
  const parts = [""];
  let depth = 0;
  for (const [token] of formula.matchAll(/([`"'])(\\.|(?!\1).)*\1|./gs)) {
    depth += (token === "(") - (token === ")");
    if (depth === 0 && (token === "+" || token === "~")) parts.push("");
    else parts[parts.length - 1] += token;
  }
  return parts.map((part) => part.trim());
}

const isRandom = (term) => /^\(.*\|.*\)$/s.test(term.replace(/`[^`]*`/g, ""));

export const hasRandomEffects = (formula) => partsOf(formula).some(isRandom);

// The same response, offset and random effects, with no predictor.
export function baselineOf(formula) {
  const [response, ...terms] = partsOf(formula);
  const kept = terms.filter((term) => isRandom(term) || term.startsWith("offset("));
  return `${response} ~ ${["1", ...kept].join(" + ")}`;
}

// Whether a formula or a coefficient's name has this column in it, and not only in a level.
export function mentions(text, column) {
  const names = text.replace(/\[[^\]]*\]/g, "").match(/[\p{L}\d_.]+/gu) ?? [];
  return quoted(column) === column ? names.includes(column) : text.includes(column);
}

// The columns of a fit's fixed effects. Its `inputs` also have groupings, an exposure and texts.
export const predictorsOf = ({ inputs, coefficients }) =>
  Object.keys(inputs).filter(
    (name) =>
      inputs[name] !== "text" &&
      coefficients.some(({ column, term }) => column === name || mentions(term, name)),
  );
