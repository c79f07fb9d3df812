// The average slopes, marginal means and contrasts of a stored fit, with their picture.

import { decode } from "../parts/address.js";
import { Fold, Group, Menu, Text } from "../parts/controls.js";
import { Card, empty } from "../parts/display.js";
import { MoreOptions, Option, Options, makeForm, within } from "../parts/forms.js";
import { Columns } from "../parts/generated.js";
import { Notices } from "../parts/messages.js";
import { count, number } from "../parts/numbers.js";
import { Result } from "../parts/result.js";
import { titleOf } from "../parts/schema.js";
import { Snippets } from "../parts/snippets.js";
import { useCall } from "../parts/tasks.js";
import { html } from "../parts/ui.js";
import { predictorsOf } from "./regress-formula.js";
import { Figure } from "./regress-pictures.js";
import { errorsOf, estimates, referenceOf, wordColumn } from "./regress-result.js";
import { Report } from "./regress-table.js";

const KINDS = { slopes: "Average slopes", means: "Marginal means", contrasts: "Contrasts" };
const ADJUSTMENTS = {
  tukey: "Tukey",
  holm: "Holm",
  bonferroni: "Bonferroni",
  benjamini_hochberg: "Benjamini–Hochberg",
  none: "None",
};
const MOST_ROWS = 500;

export function Effects({ fit, view }) {
  const columns = predictorsOf(fit);
  const form = effectsForm(fit, columns, within(view, "effects"));
  const call = columns.length > 0 && {
    path: "v1/regressions/effects",
    body: { model: referenceOf(fit), ...form.values },
    python: ["effects = client.effects"],
    then: ["print(effects)"],
  };
  const task = useCall(call);
  if (!call) return empty("This fit has no predictor with a slope or with levels.");

  const show = (reply, sent) => html`
    <${Notices} list=${reply.notices} form=${form} />
    ${results(reply)}
    <p>${explanation(reply)}</p>
    ${reply.report && html`<${Report} name="effects" format=${sent.body.report} report=${reply.report} />`}
    <${Figure} name=${reply.kind} view=${view} form=${form}
      call=${sent} description=${KINDS[reply.kind]} />
  `;
  return html`<div class="content">
    <${Card} title="Effects" aside=${call.body.model}>
      <div class="fields"><${Options} form=${form} names=${["kind", "variable", "by", "scale", "adjust"]} /></div>
      <${Fold} title="Hold predictors at values" startsOpen=${Boolean(form.values.at)}>
        <${Option} form=${form} name="at" />
      <//>
      <${MoreOptions} form=${form} title="More options for effects" />
      <${Result} task=${task} doing="Estimating" form=${form}>${show}<//>
    <//>
    <${Snippets} label="The effects' call" calls=${[call]} />
  </div>`;
}

function effectsForm(fit, columns, own) {
  const { kind = "slopes" } = own.choices;
  const free = columns.filter((name) => ![own.choices.by].flat().includes(name));
  const first = free.find((name) => fit.inputs[name] === "category") ?? free[0];
  const ticks = (label, hint, except) => (props) =>
    html`<${Columns} single label=${label} hint=${hint} ...${props}
      columns=${columns.filter((name) => ![form.values[except]].flat().includes(name))} />`;
  const adjustments = Object.entries(ADJUSTMENTS).filter(
    ([name]) => name !== "tukey" || kind === "contrasts",
  );
  const confidence = fit.confidence === 0.95 ? undefined : fit.confidence;
  const byDefault = kind === "contrasts" ? "tukey" : "none";
  const form = makeForm("POST /v1/regressions/effects", own, {
    defaults: { kind, variable: kind === "slopes" ? undefined : first, confidence },
    omit: ["model", "rows"],
    main: {
      kind: ({ value }) =>
        html`<${Menu} label="Estimate" choices=${Object.keys(KINDS).map((one) => [one, titleOf(one)])} value=${value}
          onValue=${(one) => own.set({ kind: one, adjust: undefined })} />`,
      variable: ticks("Of", kind === "slopes" && "With no tick, every predictor.", "by"),
      by: ticks("By", "", "variable"),
      scale: { hint: "", names: { link: "Link", response: "Response" } },
      adjust: ({ value = byDefault, onValue }) =>
        html`<${Menu} label="Adjustment" choices=${adjustments} value=${value} onValue=${onValue} />`,
      at: (props) => html`<${HeldValues} fit=${fit} ...${props} />`,
    },
  });
  return form;
}

// An exposure can be held too, so every input but a text or a grouping is offered.
function HeldValues({ fit, value = {}, onValue }) {
  const numbers = Object.keys(fit.inputs).filter((name) => fit.inputs[name] === "number");
  const columns = new Set([...predictorsOf(fit), ...numbers, ...Object.keys(value)]);
  function field(name) {
    function change(text) {
      const lines = text.split("\n").filter((line) => line.trim());
      const values = numbers.includes(name) ? lines.map(decode) : lines;
      const given = Object.entries({ ...value, [name]: values }).filter(
        ([, one]) => one.length !== 0,
      );
      onValue(given.length ? Object.fromEntries(given) : undefined);
    }
    const lines = Object.hasOwn(value, name) ? [value[name]].flat().join("\n") : "";
    return html`<${Text} key=${name} label="${name} at" rows="2" placeholder="One a line" value=${lines} onValue=${change} />`;
  }
  return html`<${Group} label="Values"><div class="fields">${[...columns].map(field)}</div><//>`;
}

function results(reply) {
  const rows = reply.results.slice(0, MOST_ROWS);
  const level = (row) => (row.reference == null ? row.level : `${row.level} − ${row.reference}`);
  const names = [
    wordColumn(rows, reply.by.join(", "), "by"),
    wordColumn(rows, "Class", "class"),
    reply.kind === "slopes" && wordColumn(rows, "Predictor", "variable"),
    rows.some(level) && [
      reply.kind === "slopes" ? "Level" : reply.variable.join(", "),
      level,
      "words",
    ],
  ];
  return [
    estimates("Effects", names, rows, reply),
    rows.length < reply.results.length &&
      html`<small>The first ${MOST_ROWS} of ${count(reply.results.length, "result")}. The reply has them all.</small>`,
  ];
}

function explanation(reply) {
  const { kind, quantity, averaged_over: averaged, adjust, test } = reply;
  const write = ([name, value]) => `${name} = ${typeof value === "number" ? number(value) : value}`;
  const held = Object.entries(reply.held).map(write);
  const sentences = [
    `${KINDS[kind]} of ${quantity}.`,
    held.length > 0 && `Held at ${held.join(", ")}.`,
    averaged.length > 0 && `Averaged equally over the levels of ${averaged.join(", ")}.`,
    test && adjust !== "none" && `Tests and intervals are adjusted (${ADJUSTMENTS[adjust]}).`,
    errorsOf(reply),
  ];
  return sentences.filter(Boolean).join(" ");
}
