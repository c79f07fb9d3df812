// The top of the page: the views, the API key and the theme.

import { apiKey, setApiKey } from "./api.js";
import { Button } from "./controls.js";
import { forgetChoices } from "./opening.js";
import { isDark, switchTheme } from "./theme.js";
import { html, redraw, useLayoutEffect, useRef } from "./ui.js";
import { dismissUploads } from "./uploads.js";

function changeKey({ target }) {
  if (apiKey()) forgetChoices();
  setApiKey(target.value);
  dismissUploads();
}

export function Header({ views, open }) {
  // The key is set as a property and never as an attribute, so that it is not in the page's markup.
  const input = useRef();
  useLayoutEffect(() => void (input.current.value = apiKey()), [apiKey()]);

  const tabs = Map.groupBy(views, ([, { tab, title }]) => tab ?? title);
  const holdsOpen = (group) => group.some(([name]) => name === open);
  const anchor = (text, name, current) =>
    html`<a href="#${name}" aria-current=${current || undefined}>${text}</a>`;
  const tab = ([text, group]) =>
    anchor(
      group.length > 1 ? text : group[0][1].title,
      group[0][0],
      holdsOpen(group) && (group.length > 1 ? "true" : "page"),
    );
  const [shared, siblings] =
    [...tabs].find(([, group]) => group.length > 1 && holdsOpen(group)) ?? [];
  return html`<header>
    <${Button} id="skip" onPress=${() => document.querySelector("main").focus()}>Skip to the view<//>
    <span class="brand"><img src="console/icon.svg" alt="" />Headwater</span>
    <nav aria-label="Views">${[...tabs].map(tab)}</nav>
    <form id="access" onSubmit=${(event) => event.preventDefault()}>
      <input id="key" type="password" aria-label="API key" placeholder="API key" autocomplete="off"
        ref=${input} onChange=${changeKey} />
      <${Button} aria-label="Dark theme" title="Dark theme" aria-pressed=${isDark()} repeats
        onPress=${() => (switchTheme(), redraw())}>◐<//>
      <a href="docs">API</a>
    </form>
    ${
      shared &&
      html`<nav class="within" aria-label=${shared}>
      ${siblings.map(([name, { title }]) => anchor(title, name, name === open && "page"))}
    </nav>`
    }
  </header>`;
}
