// The page: its header, the view that the address names, and the files that are dropped on it.

import { go, here, setterFor } from "./parts/address.js";
import { ApiError, apiKey, json } from "./parts/api.js";
import { Button } from "./parts/controls.js";
import { empty } from "./parts/display.js";
import { keepFocusWithin } from "./parts/focus.js";
import { Header } from "./parts/header.js";
import { hasRole, loadIdentity } from "./parts/identity.js";
import { Failure } from "./parts/messages.js";
import { MODEL_LIST } from "./parts/models.js";
import { openingChoices, remember } from "./parts/opening.js";
import { Question } from "./parts/question.js";
import { Result } from "./parts/result.js";
import { loadReference } from "./parts/schema.js";
import { useTask } from "./parts/tasks.js";
import { html, mount, useEffect, useErrorBoundary, useLayoutEffect } from "./parts/ui.js";
import { Uploads, uploadDropped } from "./parts/uploads.js";
import { VIEWS, viewsFor } from "./views/all.js";

// Resolves to the views that this key can use.
async function connect(signal) {
  const [, me] = await Promise.all([loadReference(signal), loadIdentity(signal)]);
  return viewsFor(me.models && (await json(MODEL_LIST, signal)).data);
}

// All that was read with one key is dropped when the key changes.
function Page() {
  const connection = useTask(connect, apiKey());
  const views = connection.data;
  const { view: name, choices } = here();
  useLayoutEffect(() => void (views && !name && go([...views.keys()][0], {}, true)), [views, name]);
  const view = views?.get(name) ?? VIEWS.get(name);
  return html`
    <${Header} views=${views ?? VIEWS} open=${name} />
    <main tabindex="-1">
      ${
        views
          ? html`<${Uploads} />${name && html`<${View} key=${name} name=${name} view=${view} choices=${choices} />`}`
          : html`<h1 class="unseen">Headwater</h1><${Result} task=${connection} doing="Connecting" />`
      }
    </main>
    <${Question} />
  `;
}

function View({ name, view = {}, choices }) {
  const { title = "No such view", component, start, role = "member" } = view;
  const isBare = start && hasRole(role) && !Object.keys(choices).length;
  const [error, reset] = useErrorBoundary(console.error);

  async function open(signal) {
    const opening = await openingChoices(name, start);
    if (!signal.aborted) go(name, opening, true);
  }
  const opening = useTask(isBare && open, name);
  useLayoutEffect(
    () => void (start && hasRole(role) && !isBare && remember(name, choices)),
    [choices],
  );
  useEffect(() => void (document.title = `${title} · Headwater`), []);

  if (!component) return html`<h1>${title}</h1>${empty(`There is no view “${name}”.`)}`;
  if (!hasRole(role)) {
    const message = `This view needs ${role === "admin" ? "an admin's" : "a member's"} key.`;
    return html`<h1>${title}</h1><${Failure} error=${new ApiError({ message }, 403)} />`;
  }
  if (isBare) return html`<${Result} task=${opening} doing="Opening" />`;
  if (!error) return html`<${component} choices=${choices} set=${setterFor(name)} />`;
  return html`<h1>${title}</h1>
    <div class="error">
      <p role="alert">This address cannot be shown: ${error.message}</p>
      <${Button} onPress=${() => (go(name, start ?? {}), reset())}>Start afresh<//>
    </div>`;
}

for (const type of ["dragover", "drop"]) {
  addEventListener(type, (event) => {
    if (!event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    if (type === "drop") uploadDropped(event.dataTransfer);
  });
}
keepFocusWithin(document.body);
mount(Page, document.querySelector("#page"));
