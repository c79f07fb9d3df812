// Models: every served model, of any kind; or one with its versions.

import { go } from "../parts/address.js";
import { modelPath, remove } from "../parts/api.js";
import { Button, Fold } from "../parts/controls.js";
import { Card, link, table } from "../parts/display.js";
import { Options, makeForm, within } from "../parts/forms.js";
import { Frame } from "../parts/frame.js";
import { hasRole, useManages } from "../parts/identity.js";
import { addVersion } from "../parts/jobs.js";
import { ActionFailure, Failure } from "../parts/messages.js";
import { headline } from "../parts/metrics.js";
import { MODEL_LIST, ModelMenu, useModels } from "../parts/models.js";
import { time } from "../parts/numbers.js";
import { ask } from "../parts/question.js";
import { Result } from "../parts/result.js";
import { storageChanged, useAction, useStored } from "../parts/tasks.js";
import { html } from "../parts/ui.js";
import { kindOf } from "./models-kinds.js";
import { useVersionUpload } from "./models-transfer.js";
import { Versions } from "./models-versions.js";

export const view = { title: "Models", component: Models };

const ORIGINS = { built_in: "Built in", flag: "A --model flag" };

function Models({ choices, set }) {
  const { model: name } = choices;
  const manages = useManages();
  const isOwn =
    useModels().some(({ id, origin }) => id === name && origin === "stored") && manages(name);
  const upload = useVersionUpload(isOwn ? name : undefined, within({ choices, set }, "upload"));
  const controls = html`
    <${ModelMenu} suits=${() => true} others=${[[undefined, "All models"]]} value=${name}
      onValue=${(model) => go("models", { model })} />
    ${isOwn && html`<${DeleteModel} key=${name} name=${name} />`}
    ${upload.controls}
    ${!name && hasRole("admin") && html`<${Import} view=${within({ choices, set }, "import")} />`}
  `;
  const call = name
    ? {
        path: modelPath(name),
        python: ["model = client.model", name],
        then: ["print(model.version)"],
      }
    : {
        ...MODEL_LIST,
        python: ["models = client.models"],
        then: ["print([one.id for one in models])"],
      };
  return html`<${Frame} title="Models" controls=${controls} calls=${[upload.call, call]}
    lede="Find what was trained or fitted, compare its versions, and choose the live one.">
    ${name ? html`<${Versions} name=${name} choices=${choices} set=${set} />` : html`<${List} />`}
  <//>`;
}

function List() {
  const columns = [
    ["Name", ({ id }) => link(id, "models", { model: id }), "words"],
    ["Kind", (one) => kindOf(one).title, "words"],
    ["Live version", ({ version }) => version],
    [
      "Its score",
      ({ origin, metrics }) => (origin === "stored" ? headline(metrics) : "–"),
      "words",
    ],
    ["Made", ({ origin, created }) => ORIGINS[origin] ?? time(created), "quiet"],
  ];
  const show = ({ data }) => {
    const newest = data.toSorted((a, b) => b.created - a.created);
    return html`<${Card} title="All models">${table("Models", columns, newest, { stacks: true })}<//>`;
  };
  return html`<${Result} task=${useStored(MODEL_LIST)} doing="Listing the models">${show}<//>`;
}

function DeleteModel({ name }) {
  const deleting = useAction();
  async function erase() {
    const question = `Delete ${name}, with all its versions, labels and traffic? Calls to it will fail.`;
    if (!(await ask(question, "Delete the model"))) return;
    await remove(modelPath(name), { force: true });
    go("models", {}, true);
    storageChanged();
  }
  return html`
    <${Button} onPress=${() => deleting.run(erase)}>Delete this model<//>
    <${ActionFailure} action=${deleting} />
  `;
}

function Import({ view }) {
  const form = makeForm("POST /v1/models", view);
  const starting = useAction();
  async function start() {
    const { name, promote = "always" } = form.values;
    const job = await addVersion({ ...MODEL_LIST, body: form.values }, name, promote);
    if (job) go("jobs", { job: job.id });
  }
  const run = () => starting.run(start);
  return html`<${Fold} title="Import from the hub" startsOpen=${"source" in view.choices}>
    <${Options} form=${form} names=${Object.keys(form.fields)} />
    <${Button} class="primary" off=${starting.busy} onPress=${run}>Import<//>
    <${Failure} error=${starting.error} form=${form} retry=${run} />
  <//>`;
}
