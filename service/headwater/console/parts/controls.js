// A view's layout and form controls.

import { json } from "./api.js";
import { html, replace } from "./dom.js";

export const TYPING = 250; // debounce delay in milliseconds

export function frame({ title, lede, controls, results, snippets, submit }) {
  const onsubmit = (event) => {
    event.preventDefault();
    submit?.();
  };
  const form = html("form.controls", { "aria-label": "Inputs", onsubmit }, controls);
  // The browser can point at a bad field only if it is not folded away.
  const unfold = ({ target }) => target.closest("details")?.setAttribute("open", "");
  form.addEventListener("invalid", unfold, { capture: true });
  return html(
    "div.view",
    html("div.heading", html("h1", title), html("p", lede)),
    form,
    html("section.results", { "aria-label": "Results" }, results),
    snippets.element,
  );
}

let fields = 0;

export function field(label, control, hint) {
  const id = (control.id = `field-${++fields}`);
  if (hint) control.setAttribute("aria-describedby", `${id}-hint`);
  return html(
    "div.field",
    html("label", { for: id }, label),
    control,
    hint && html("small", { id: `${id}-hint` }, hint),
  );
}

export const checkbox = (attributes) => html("input", { type: "checkbox", ...attributes });
export const numberInput = (attributes) => html("input", { type: "number", ...attributes });
export const percentInput = (attributes) =>
  numberInput({ min: 0, max: 100, step: "any", ...attributes });
// The share that a percentage field holds, without the last digit's noise that dividing leaves.
export const shareOf = (input) => Number((input.valueAsNumber / 100).toPrecision(12));
export const checkField = (label, box) => html("label.check", box, html("span", label));
export const button = (label, onclick) => html("button", { type: "button", onclick }, label);
export const textArea = (text, oninput, rows = 4) =>
  html("textarea", { rows, dir: "auto", spellcheck: "false", oninput }, text);
export const more = (title, ...children) => html("details", html("summary", title), children);

// `choices` are values, or [value, label] pairs.
export const select = (choices, onchange) => offer(html("select", { onchange }), choices);

// Fills a menu, and selects the first of `preferred` that is among the choices.
export function offer(menu, choices, ...preferred) {
  const pairs = choices.map((choice) => (Array.isArray(choice) ? choice : [choice, choice]));
  replace(
    menu,
    pairs.map(([value, label]) => html("option", { value }, label)),
  );
  const chosen = preferred.find((wanted) => pairs.some(([value]) => value === wanted));
  if (chosen !== undefined) menu.value = chosen;
  return menu;
}

// A model whose kind the server does not know yet is offered everywhere.
export async function offerModels(menu, kinds, wanted, signal) {
  const { data } = await json({ path: "v1/models" }, signal);
  const names = data.filter(({ kind }) => !kind || kinds.includes(kind)).map(({ id }) => id);
  offer(menu, names, wanted, menu.value);
}

// The `refresh` function of a view that runs one model: lists the models, then calls `update`.
export const modelRefresher = (stage, menu, kinds, update) => (wanted) =>
  stage.run("Listing the models", (signal) => offerModels(menu, kinds, wanted, signal), {
    next: update,
  });

// `examples` maps a button's label to what it passes to `use`.
export function exampleButtons(examples, use) {
  const buttons = Object.entries(examples).map(([label, one]) => button(label, () => use(one)));
  return html(
    "div.chips",
    { role: "group", "aria-label": "Examples" },
    html("span", "Try"),
    buttons,
  );
}
