// A model's stored labels, and the card to search, change, delete and download them.

import { download, modelPath, remove } from "../parts/api.js";
import { namesOf } from "../parts/classifiers.js";
import { Button, Fold, Text } from "../parts/controls.js";
import { Card, empty, passage, table } from "../parts/display.js";
import { ActionFailure } from "../parts/messages.js";
import { count, number } from "../parts/numbers.js";
import { ask } from "../parts/question.js";
import { Result } from "../parts/result.js";
import { TYPING, useAction, useCall } from "../parts/tasks.js";
import { html, useRef, useState } from "../parts/ui.js";

const SHOWN = 10;

export function useLabels(model) {
  const [search, setSearch] = useState("");
  const query = { limit: SHOWN, containing: search || undefined };
  const task = useCall(
    { path: `${modelPath(model)}/labels`, query },
    { delay: search ? TYPING : 0 },
  );
  // Known labels keep their places, so that their numbers do not change.
  const known = useRef({ classes: [] });
  if (task.data) {
    const { counts, total } = task.data;
    const classes = [...new Set([...known.current.classes, ...Object.keys(counts)])];
    known.current = { classes: classes.filter((one) => Object.hasOwn(counts, one)), total };
  }
  return { task, search, setSearch, ...known.current };
}

// `onChange` gets a label to change.
export function LabelList({ model, labels, onChange, onDeleted }) {
  const path = `${modelPath(model)}/labels`;
  const action = useAction();

  async function erase({ id }) {
    if (!(await ask("Delete this text's label, and its earlier ones?", "Delete the label"))) return;
    await remove(`${path}/${id}`);
    onDeleted();
  }

  const save = () =>
    download({ path: `${path}/download`, accept: "text/csv" }, `${model}-labels.csv`);
  const buttons = (one) => html`
    ${one.text != null && html`<${Button} onPress=${() => onChange(one)}>Change<//>`}
    <${Button} onPress=${() => action.run(() => erase(one))}>Delete<//>
  `;
  const columns = [
    ["Text", passage, "words"],
    ["Label", (one) => one.label ?? namesOf(one.labels), "words"],
    ["Action", buttons, "buttons"],
  ];
  const byLabel = [
    ["Label", ([name]) => name, "words"],
    ["Texts", ([, texts]) => number(texts)],
  ];
  const show = ({ data, total, counts }) => html`
    ${
      data.length
        ? table("Latest labels", columns, data, { stacks: true })
        : empty(total ? "No labelled text holds that." : "No label yet.")
    }
    <${Fold} title="Texts by label">${table("Texts by label", byLabel, Object.entries(counts))}<//>
  `;
  return html`<${Card} title="Your labels" aside=${labels.total !== undefined && count(labels.total, "text")}>
    <${Text} live label="Search the labelled texts" type="search" value=${labels.search} onValue=${labels.setSearch} />
    <${Result} task=${labels.task} doing="Listing the labels">${show}<//>
    <div class="actions"><${Button} onPress=${() => action.run(save)}>Download as CSV<//></div>
    <${ActionFailure} action=${action} />
  <//>`;
}
