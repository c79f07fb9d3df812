// The pictures that apply to a fit. Each sends the fit's request again, and accepts an image.

import { Menu } from "../parts/controls.js";
import { Card } from "../parts/display.js";
import { Picture } from "../parts/picture.js";
import { html } from "../parts/ui.js";

export function FitPictures({ fit, body, form }) {
  const numbers = Object.keys(fit.inputs).filter(
    (name) => fit.inputs[name] === "number" && name !== body.exposure,
  );
  const x = numbers.find((name) => name === form.choices.x) ?? numbers[0];
  const hasOneMean = !["multinomial", "ordinal"].includes(fit.family);

  const draw = ([plot, description, query]) =>
    html`<${Picture} key=${plot} description=${description} form=${form}
      call=${{ path: "v1/regressions", query: { plot, ...query }, body }} />`;
  const plots = [
    fit.classes && numbers.length > 1 && ["boundary", "The decision boundary", { x }],
    ["coefficients", "The coefficients"],
    fit.penalty?.curve && ["error", "Training and held-out error over λ"],
    fit.penalty?.lambda != null && ["shrinkage", "The coefficients over λ"],
    fit.validation?.held_out.roc && ["roc", "ROC curves"],
    fit.trace && ["loss", "The loss at each step"],
  ];
  const along = html`<div class="inline">
    <${Menu} label="Along" value=${x} choices=${numbers} onValue=${(one) => form.set({ x: one })} />
  </div>`;
  const curve = ["fit", `The fit along ${x}`, { x }];
  return html`
    ${
      hasOneMean &&
      x &&
      html`<${Card} title="The fit">${numbers.length > 1 && along}${draw(curve)}<//>`
    }
    <div class="gallery">${plots.filter(Boolean).map(draw)}</div>
    ${hasOneMean && html`<div class="gallery">${draw(["residuals", "The residuals"])}</div>`}
  `;
}
