// Label: start a classifier from label names, or choose one; label the texts that it suggests.
// The texts come from `choices.dataset`, or from a `source` such as the model's traffic.

import { go } from "../parts/address.js";
import { modelPath } from "../parts/api.js";
import { Menu } from "../parts/controls.js";
import { DatasetMenu, exampleNote, textColumn, useDataset } from "../parts/datasets.js";
import { empty } from "../parts/display.js";
import { MoreOptions, Option, makeForm } from "../parts/forms.js";
import { Frame } from "../parts/frame.js";
import { ModelMenu, datasetOf, ofKind } from "../parts/models.js";
import { Result } from "../parts/result.js";
import { useStored } from "../parts/tasks.js";
import { html, useState } from "../parts/ui.js";
import { LabelCard } from "./label-card.js";
import { LabelList, useLabels } from "./label-list.js";
import { useQueue } from "./label-queue.js";
import { Retraining } from "./label-retraining.js";
import { OTHER_SOURCES, isTopic, sourceOf } from "./label-sources.js";
import { useStart } from "./label-start.js";

export const view = { title: "Label", component: Label, start: { dataset: "inbox.csv" } };

// Both halves of the view are hooks, so that its frame and the focus stay when the model changes.
function Label({ choices, set }) {
  const { model } = choices;
  const starting = useStart(model ? {} : choices, set);
  const labelling = useLabelling(model ? choices : {}, set);
  const { controls, calls, results } = model ? labelling : starting;
  const menu = html`<${ModelMenu} managed suits=${ofKind("classifier")} value=${model}
    others=${[[undefined, "A new one, from label names"]]}
    onValue=${(one) => go("label", one ? { model: one } : view.start)} />`;
  return html`<${Frame} title="Label" controls=${[menu, controls]} calls=${calls}
    lede="Name the labels, then label only the texts that teach the model most.">${results}<//>`;
}

function useLabelling(choices, set) {
  const { model, source: from } = choices;
  const reading = useStored(model && { path: modelPath(model) });
  const live = reading.data?.versions.find((one) => one.live);
  const id = from ? undefined : (choices.dataset ?? (live && datasetOf(live)));
  const texts = useDataset(id, set);
  const dataset = texts.data;
  const usual = dataset?.columns.find(({ name }) => name === live?.record.options?.text_column);
  const form = makeForm(
    "POST /v1/models/{name}/suggestions",
    { choices, set },
    {
      dataset,
      defaults: { count: 10, text_column: dataset && (usual?.name ?? textColumn(dataset)) },
      omit: ["dataset", "traffic", "mislabeled", "labeller"],
      main: {
        text_column: (props) =>
          html`<${Menu} label="Text column" choices=${form.columns ?? []} ...${props} />`,
      },
    },
  );
  const source =
    live && (from || dataset) && sourceOf(model, from, { dataset: id, ...form.values });
  const [sent, setSent] = useState();

  const others = [...OTHER_SOURCES, ...(isTopic(from) ? [[from, "Traffic: a new topic"]] : [])];
  function chooseTexts(one) {
    const chosen = others.some(([value]) => value === one) ? { source: one } : { dataset: one };
    go("label", { model, every: choices.every, ...chosen });
  }
  const controls = html`
    <${DatasetMenu} label="Texts" examples others=${others} value=${from ?? id} onValue=${chooseTexts} />
    ${dataset && html`<${Option} form=${form} name="text_column" />`}
    <${MoreOptions} form=${form} />
  `;
  // A model that was made from names alone learns from the texts that are being labelled.
  const adopted = dataset &&
    live &&
    !datasetOf(live) && { dataset: id, text_column: form.values.text_column };
  const results = html`
    <${Result} task=${reading} doing="Opening" />
    <${Result} task=${texts} doing="Reading the columns">${exampleNote}<//>
    ${
      source &&
      html`<${Workspace} key=${JSON.stringify([source.call, from])} detail=${reading.data} source=${source} form=${form}
      several=${live.record.task === "multi_label"} adopted=${adopted} onSent=${setSent} />`
    }
    ${live && !from && !id && empty(`${model} has no data set. Choose the texts to label.`)}
  `;
  return { controls, calls: [source?.call, sent?.python[1] === model && sent], results };
}

function Workspace({ detail, source, form, several, adopted, onSent }) {
  const model = detail.id;
  const labels = useLabels(model);
  const [edits, setEdits] = useState(0);
  function onEdit(call) {
    if (call) onSent(call);
    labels.task.reload();
    setEdits((before) => before + 1);
  }
  const queue = useQueue({ model, source, classes: labels.classes, live: detail.version, onEdit });
  return html`
    <${LabelCard} queue=${queue} classes=${labels.classes} several=${several} form=${form} whenEmpty=${source.whenEmpty} />
    ${
      labels.total !== undefined &&
      html`<${Retraining} detail=${detail} total=${labels.total} edits=${edits} several=${several}
      adopted=${adopted} view=${form} onSent=${onSent} />`
    }
    <${LabelList} model=${model} labels=${labels} onChange=${queue.change} onDeleted=${() => onEdit()} />
  `;
}
