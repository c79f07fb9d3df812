// Preact, its hooks, and `html` templates. A string in a template always becomes text, never markup.
// Preact is loaded as a classic script: its modules need an import map, which the policy forbids.

import htm from "../vendor/htm-3.1.1/htm.module.js";

const { h, render } = globalThis.preact;
export const html = htm.bind(h);
export const { useEffect, useErrorBoundary, useId, useLayoutEffect, useMemo, useRef, useState } =
  globalThis.preactHooks;

let redrawPage;

// Call this after changing what is kept outside components, such as the address or the API key.
export const redraw = () => redrawPage?.({});

export function mount(Page, element) {
  function Root() {
    [, redrawPage] = useState();
    return h(Page);
  }
  render(h(Root), element);
}
