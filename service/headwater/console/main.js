// The page: which view is open, the API key and the theme.
// A view is a function that returns {element, refresh}. It is cached, to keep its inputs.

import { readAddress } from "./parts/address.js";
import { apiKey, setApiKey } from "./parts/api.js";
import { attention } from "./views/attention.js";
import { classify } from "./views/classify.js";
import { data } from "./views/data.js";
import { label } from "./views/label.js";
import { language } from "./views/language.js";
import { regress } from "./views/regress.js";
import { train } from "./views/train.js";
import { watch } from "./views/watch.js";

const VIEWS = new Map(
  Object.entries({ data, regress, train, label, classify, watch, language, attention }),
);
const instances = new Map();
const main = document.querySelector("main");

// A link may choose a model or a data set in a view. A view with `keepsAddress` writes its choices
// back to the address; for the others they are removed, or a reload would override a later choice.
function open() {
  const [wanted, ...choices] = readAddress();
  const name = VIEWS.has(wanted) ? wanted : "data";
  if (!instances.has(name)) instances.set(name, VIEWS.get(name)());
  const view = instances.get(name);
  for (const link of document.querySelectorAll("nav a")) {
    link.ariaCurrent = link.hash === `#${name}` ? "page" : null;
    if (link.ariaCurrent) document.title = `${link.textContent} · Headwater`;
  }
  const focusInside = main.contains(document.activeElement);
  if (!view.element.isConnected) main.replaceChildren(view.element);
  if (focusInside && !main.contains(document.activeElement)) main.focus();
  if (choices.length && !view.keepsAddress) history.replaceState(null, "", `#${name}`);
  view.refresh(...choices);
}

const key = document.querySelector("#key");
key.value = apiKey();
key.addEventListener("change", () => {
  setApiKey(key.value);
  // These start afresh from the address, so that they show nothing that the old key could read.
  for (const [name, view] of instances) if (view.keepsAddress) instances.delete(name);
  open();
});
document.querySelector("#access").addEventListener("submit", (event) => event.preventDefault());

const theme = document.querySelector("#theme");
const systemDark = matchMedia("(prefers-color-scheme: dark)");
function applyTheme() {
  const chosen = localStorage.getItem("headwater-theme") ?? (systemDark.matches ? "dark" : "light");
  document.documentElement.dataset.theme = chosen;
  theme.ariaPressed = chosen === "dark";
}
theme.addEventListener("click", () => {
  localStorage.setItem("headwater-theme", theme.ariaPressed === "true" ? "light" : "dark");
  applyTheme();
});
systemDark.addEventListener("change", applyTheme);

document.querySelector("#skip").addEventListener("click", () => main.focus());
addEventListener("hashchange", open);
// A file dropped beside the drop zone would otherwise replace the page.
for (const type of ["dragover", "drop"]) {
  addEventListener(type, (event) => {
    if (event.dataTransfer.types.includes("Files")) event.preventDefault();
  });
}
applyTheme();
open();
