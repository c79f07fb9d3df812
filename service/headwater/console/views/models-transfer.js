// Moving a version: exporting it as a zip, and uploading the zip that another server gave.

import { go } from "../parts/address.js";
import { download, modelPath } from "../parts/api.js";
import { Button, Fold, Menu, Text } from "../parts/controls.js";
import { chooseFiles } from "../parts/files.js";
import { Options, makeForm } from "../parts/forms.js";
import { addVersion } from "../parts/jobs.js";
import { Failure } from "../parts/messages.js";
import { PROMOTE } from "../parts/models.js";
import { useAction } from "../parts/tasks.js";
import { html, useEffect, useState } from "../parts/ui.js";

const FORMATS = {
  onnx: "ONNX, for ONNX Runtime",
  "sentence-transformers": "sentence-transformers",
  transformers: "transformers, for its pipeline",
};

// `formats` are those that this version has besides Headwater's own.
export function Export({ reference, formats, view }) {
  const choices = [
    [undefined, "Headwater's own, for another server"],
    ...formats.map((one) => [one, FORMATS[one]]),
  ];
  const form = makeForm("GET /v1/models/{name}/download", view, {
    omit: formats.length ? [] : ["format"],
    main: {
      format: (props) => html`<${Menu} label="Format" choices=${choices} ...${props}
        hint="The zip's README says how to load it, and what it leaves behind." />`,
    },
  });
  const { format } = form.values;
  const saving = useAction();
  const call = { path: `${modelPath(reference)}/download`, query: form.values };
  const name = [reference, format].filter(Boolean).join("-");
  const save = () => saving.run(() => download(call, `${name}.zip`));
  const wait = format
    ? "Converting it, and checking it against the served model. That can take a minute."
    : "Downloading…";
  return html`
    <${Options} form=${form} names=${Object.keys(form.fields)} />
    <div class="actions">
      <${Button} off=${saving.busy} onPress=${save}>Export as a zip<//>
      <small role="status">${saving.busy && wait}</small>
    </div>
    <${Failure} error=${saving.error} form=${form} retry=${save} again="Export again" />
  `;
}

// The controls and the call that upload a zip as a version of `model`, or of a name that is typed.
export function useVersionUpload(model, view) {
  const [file, setFile] = useState();
  const starting = useAction();
  useDroppedZip(setFile);
  const form = makeForm("POST /v1/models/{name}/versions", view, { main: { promote: PROMOTE } });
  const name = view.choices.name ?? model;
  const call = file &&
    name && {
      path: `${modelPath(name)}/versions`,
      query: form.values,
      file,
      python: ["job = client.upload_model", name, file.name],
      then: ['print(job.result["promotion"])'],
    };

  async function start() {
    const job = await addVersion(call, name, form.values.promote);
    if (job) go("jobs", { job: job.id });
  }
  const run = () => starting.run(start);
  const choose = async () => setFile((await chooseFiles())[0] ?? file);
  const controls = html`<${Fold} key=${file} title="Upload a version" startsOpen=${Boolean(file)}>
    <div class="stack">
      <${Button} class="drop" onPress=${choose}>
        <strong>${file?.name ?? "Drop a zip, or choose it"}</strong>
        <small>A version that was exported in Headwater's own format</small>
      <//>
    </div>
    <${Text} label="Store it as" value=${name} hint="A new name, or a model to add it to."
      onValue=${(text) => view.set({ name: text.trim() || undefined })} />
    <${Options} form=${form} names=${Object.keys(form.fields)} />
    <${Button} class="primary" off=${!call || starting.busy} onPress=${run}>${starting.busy ? "Uploading…" : "Upload"}<//>
    <${Failure} error=${starting.error} form=${form} retry=${call && run} again="Upload again" />
  <//>`;
  return { controls, call };
}

// Takes a zip that is dropped on the page, which would otherwise be read as a data set.
function useDroppedZip(use) {
  useEffect(() => {
    function take(event) {
      const { files } = event.dataTransfer;
      if (files.length !== 1 || !/\.zip$/i.test(files[0].name)) return;
      event.preventDefault();
      event.stopImmediatePropagation();
      use(files[0]);
    }
    addEventListener("drop", take, true);
    return () => removeEventListener("drop", take, true);
  }, []);
}
