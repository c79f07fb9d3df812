// A view's layout: its heading, its controls beside its results, and its calls as code.

import { Snippets } from "./snippets.js";
import { html } from "./ui.js";

// Enter in a field only finishes that field. Whatever starts, replaces or deletes has a button.
export const Frame = ({ title, lede, controls, calls = [], children }) =>
  html`<div class="view">
    <div class="heading"><h1>${title}</h1><p>${lede}</p></div>
    <section class="controls" aria-label="Inputs">${controls}</section>
    <section class="results" aria-label="Results">
      ${children}
      <${Snippets} calls=${calls.filter(Boolean)} />
    </section>
  </div>`;
