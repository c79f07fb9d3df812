// A data set that a request names besides its own, such as word counts: a menu, and an upload.

import { jsonOnce } from "./api.js";
import { Button } from "./controls.js";
import { DatasetMenu } from "./datasets.js";
import { chooseFiles, keepFile } from "./files.js";
import { makeForm } from "./forms.js";
import { Failure } from "./messages.js";
import { storageChanged, useAction } from "./tasks.js";
import { html, useState } from "./ui.js";
import { uploadCall } from "./uploads.js";

// `options` are the reading options that every such file needs.
export function SecondFile({ button, options, onValue, ...menu }) {
  const action = useAction();
  const [{ file, choices = {} }, setUpload] = useState({});
  const set = (changes) => setUpload({ file, choices: { ...choices, ...changes } });
  const form = makeForm("POST /v1/datasets", { choices, set }, { omit: ["name"] });

  const store = (file, choices) =>
    action.run(async () => {
      const dataset = await jsonOnce(uploadCall(file, { name: file.name, ...choices }));
      await keepFile(dataset, file);
      storageChanged();
      onValue(dataset.id);
    });
  async function choose() {
    const [chosen] = await chooseFiles();
    if (!chosen) return;
    setUpload({ file: chosen, choices: options });
    store(chosen, options);
  }
  return html`<div class="stack" data-state=${action.busy ? "loading" : "ready"}>
    <${DatasetMenu} ...${menu} onValue=${onValue} />
    <${Button} off=${action.busy} onPress=${choose}>${action.busy ? "Uploading…" : button}<//>
    <${Failure} error=${action.error} form=${form} retry=${() => store(file, choices)} again="Read the file again" />
  </div>`;
}
