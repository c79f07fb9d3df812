// The dialog that asks before something is replaced or deleted.

import { Button } from "./controls.js";
import { html, redraw, useLayoutEffect, useRef } from "./ui.js";

let asked;

// Resolves to the answer that the user pressed, or to "" for Cancel and Escape.
export function ask(text, ...answers) {
  asked?.resolve("");
  return new Promise((resolve) => {
    asked = { text, answers, resolve };
    redraw();
  });
}

export function Question() {
  const dialog = useRef();
  useLayoutEffect(() => void (asked && !dialog.current.open && dialog.current.showModal()));
  function answer(text) {
    asked?.resolve(text);
    asked = undefined;
    dialog.current.close();
    redraw();
  }
  // Cancel comes first, so that it gets the focus and a held Enter agrees to nothing.
  return html`<dialog ref=${dialog} aria-labelledby="question" onCancel=${() => answer("")}>
    <p id="question">${asked?.text}</p>
    <div class="actions">
      <${Button} onPress=${() => answer("")}>Cancel<//>
      ${asked?.answers.map(
        (one) => html`<${Button} class="primary" onPress=${() => answer(one)}>${one}<//>`,
      )}
    </div>
  </dialog>`;
}
