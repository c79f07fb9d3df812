// The fields that start a classifier from label names.

import { ApiError, json } from "../parts/api.js";
import { BASES, JobStarter, labelNamesField, nameInput } from "../parts/classifiers.js";
import { checkField, checkbox, field, more, offerModels, select } from "../parts/controls.js";
import { html } from "../parts/dom.js";
import { pythonCall } from "../parts/snippets.js";

const EXAMPLE_NAMES = [
  "billing",
  "delivery",
  "returns",
  "account login",
  "faulty product",
  "product question",
];

export function startFields(onchange) {
  const name = nameInput();
  const labels = labelNamesField("You can add more later.", onchange);
  const several = checkbox();
  const base = select(["minilm"]);
  const starter = new JobStarter();
  const examples = new Map([
    [name, "inbox"],
    [labels.control, EXAMPLE_NAMES.join("\n")],
  ]);
  labels.control.required = true;
  const element = html(
    "fieldset.controls",
    { onchange },
    field("Name", name),
    labels.element,
    checkField("A text may have several labels", several),
    more("More options", field("Base model", base)),
    html("button.primary", "Start"),
  );

  // The example's name and labels go only with the example's texts. What the user typed stays.
  function load(isExample, signal) {
    for (const [control, example] of examples) {
      if (control.value === (isExample ? "" : example)) control.value = isExample ? example : "";
    }
    return offerModels(base, BASES, undefined, signal);
  }

  function call(dataset, column) {
    const body = {
      name: name.value,
      dataset,
      text_column: column,
      labels: labels.read(),
      task: several.checked ? "multi_label" : undefined,
      base: base.value,
      method: "head",
    };
    return { path: "v1/classifiers", body, python: [pythonCall("client.train_classifier", body)] };
  }

  // Refuses a name in use, since the job could replace that model.
  async function start(request, signal, onJob) {
    const { data } = await json({ path: "v1/models" }, signal);
    const wanted = request.body.name;
    if (data.some(({ id }) => id === wanted) && !starter.isRepeat(request)) {
      const advice = "Choose it under Model to go on labelling, or give another name.";
      throw new ApiError(`There is already a model “${wanted}”. ${advice}`, 409);
    }
    return starter.run(request, signal, onJob);
  }

  return { element, load, call, start };
}
