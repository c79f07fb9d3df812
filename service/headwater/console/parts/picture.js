// A picture that the API draws. In an <img>, an SVG can neither run nor load anything.

import { blob, download } from "./api.js";
import { Button } from "./controls.js";
import { ActionFailure } from "./messages.js";
import { Result } from "./result.js";
import { useAction, useTask } from "./tasks.js";
import { html } from "./ui.js";

export const TYPES = { svg: "image/svg+xml", png: "image/png", pdf: "application/pdf" };

export function Picture({ call, description, form }) {
  const task = useTask((signal) => dataUrl(call, signal), call);
  return html`<div class="picture">
    <${Result} task=${task} doing="Drawing" form=${form}>
      ${(src) => html`
        <img alt=${description} src=${src} />
        <${SavePicture} call=${call} name=${call.query?.plot ?? "picture"} />
      `}
    <//>
  </div>`;
}

export function SavePicture({ call, name }) {
  const saving = useAction();
  const button = ([format, accept]) => {
    const save = () => saving.run(() => download({ ...call, accept }, `${name}.${format}`));
    return html`<${Button} off=${saving.busy} onPress=${save}>${format.toUpperCase()}<//>`;
  };
  return html`
    <div class="save" role="group" aria-label="Save ${name}">
      Save as${Object.entries(TYPES).map(button)}
    </div>
    <${ActionFailure} action=${saving} />
  `;
}

// One at a time: each picture of a regression is a fit, and the server admits only a few at once.
let queue = Promise.resolve();

async function dataUrl(call, signal) {
  const drawn = queue.then(() => blob({ ...call, accept: TYPES.svg }, signal));
  queue = drawn.catch(() => {});
  const reader = new FileReader();
  reader.readAsDataURL(await drawn);
  await new Promise((resolve) => (reader.onloadend = resolve));
  return reader.result;
}
