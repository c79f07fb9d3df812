// The pictures that apply to a fit. Each sends the fit's request again, and accepts an image.

import { Check, Fold, Menu, Text } from "../parts/controls.js";
import { Card } from "../parts/display.js";
import { within } from "../parts/forms.js";
import { Picture } from "../parts/picture.js";
import { html } from "../parts/ui.js";
import { predictorsOf } from "./regress-formula.js";

const LABELS = {
  title: "Title",
  x_label: "Horizontal axis",
  y_label: "Vertical axis",
  note: "Footnote",
};

// A picture with the user's own title and axis labels, which the address holds as `labels[name]`.
export function Figure({ name, view, call, description, form }) {
  const { choices: labels, set } = within(within(view, "labels"), name);
  const field = ([key, label]) =>
    html`<${Text} label=${label} value=${labels[key]} onValue=${(text) => set({ [key]: text || undefined })} />`;
  return html`
    <${Picture} description=${description} form=${form} call=${{ ...call, query: { ...call.query, ...labels } }} />
    <${Fold} title="Title and axis labels">
      <div class="fields" role="group" aria-label="Labels of ${name}">
        ${Object.entries(LABELS).map(field)}
        <${Check} label="No title" value=${labels.title === ""} onValue=${(on) => set({ title: on ? "" : undefined })} />
        <${Check} label="No footnote" value=${labels.note === ""} onValue=${(on) => set({ note: on ? "" : undefined })} />
      </div>
    <//>
  `;
}

// With `onRequest`, each is drawn only when it is opened, since that takes as long as the fit.
export function FitPictures({ fit, body, form, onRequest }) {
  const columns = predictorsOf(fit);
  const numbers = columns.filter((name) => fit.inputs[name] === "number");
  const chosen = (key, among) => among.find((name) => name === form.choices[key]);
  const hasOneMean = !["multinomial", "ordinal"].includes(fit.family);
  const x = chosen("x", columns) ?? numbers[0] ?? columns[0];
  const others = columns.filter((name) => name !== x);
  const by = chosen("by", others);

  const figure = (plot, description, query) =>
    html`<${Figure} name=${plot} view=${form} description=${description} form=${form}
      call=${{ path: "v1/regressions", query: { plot, ...query }, body }} />`;
  const folded = (title, content) =>
    onRequest ? html`<${Fold} title="Draw: ${title}">${content}<//>` : content;
  const card = ([plot, description, query]) =>
    html`<div class="card" key=${plot}>${folded(description, figure(plot, description, query))}</div>`;
  const small = [
    fit.classes &&
      numbers.length > 1 && ["boundary", "The decision boundary", { x: chosen("x", numbers) }],
    fit.coefficients.length > 0 && ["coefficients", "The coefficients"],
    fit.penalty?.curve && ["error", "Training and held-out error over λ"],
    fit.penalty?.lambda != null && ["shrinkage", "The coefficients over λ"],
    fit.validation?.held_out.roc && ["roc", "ROC curves"],
    fit.trace && ["loss", "The loss at each step"],
  ];
  const wide = [
    fit.group_effects && ["groups", "The groups' effects"],
    hasOneMean && ["residuals", "The residuals"],
  ];
  const menus = html`<div class="fields">
    <${Menu} label="Along" value=${x} choices=${columns} onValue=${(one) => form.set({ x: one })} />
    <${Menu} label="A line for each" value=${by} onValue=${(one) => form.set({ by: one })}
      choices=${[[undefined, "Automatic"], ...others]} />
  </div>`;
  const curve = `The fit along ${x}`;
  return html`
    ${onRequest && html`<small>Each picture fits the model again, so it takes as long as the job did.</small>`}
    ${
      hasOneMean &&
      x &&
      html`<${Card} title="The fit">
      ${others.length > 0 && menus}
      ${folded(curve, figure("fit", curve, { x, by }))}
    <//>`
    }
    <div class="gallery">${small.filter(Boolean).map(card)}</div>
    ${wide.filter(Boolean).map(card)}
  `;
}
