// The top of the page: the views, the API key and the theme.

import { apiKey, setApiKey } from "./api.js";
import { Button } from "./controls.js";
import { isDark, switchTheme } from "./theme.js";
import { html, redraw } from "./ui.js";
import { dismissUploads } from "./uploads.js";

function changeKey({ target }) {
  setApiKey(target.value);
  dismissUploads();
}

// The key is set as a property and never as an attribute, so that it is not in the page's markup.
const showKey = (input) => void (input && (input.value = apiKey()));

export function Header({ views, open }) {
  const tab = ([name, { title }]) =>
    html`<a href="#${name}" aria-current=${name === open ? "page" : undefined}>${title}</a>`;
  return html`<header>
    <${Button} id="skip" onPress=${() => document.querySelector("main").focus()}>Skip to the view<//>
    <span class="brand"><img src="console/icon.svg" alt="" />Headwater</span>
    <nav aria-label="Views">${views.map(tab)}</nav>
    <form id="access" onSubmit=${(event) => event.preventDefault()}>
      <input id="key" type="password" aria-label="API key" placeholder="API key" autocomplete="off"
        ref=${showKey} onChange=${changeKey} />
      <${Button} aria-label="Dark theme" title="Dark theme" aria-pressed=${isDark()} repeats
        onPress=${() => (switchTheme(), redraw())}>◐<//>
      <a href="docs">API</a>
    </form>
  </header>`;
}
