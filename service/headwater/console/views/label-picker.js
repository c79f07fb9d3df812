// Chooses one label, or several, by keyboard or pointer. Every letter goes to the search, so that
// typing a label's name can never set off a shortcut.

import { html, replace } from "../parts/dom.js";
import { percent } from "../parts/numbers.js";

const NUMBERED = 9;
const NONE = -1;
const fold = (text) =>
  text
    .toLowerCase()
    .replace(/[\s_-]+/g, " ")
    .trim();

export class LabelPicker {
  #search = html("input", {
    role: "combobox",
    "aria-label": "Find or add a label",
    "aria-controls": "label-options",
    "aria-expanded": "true",
    placeholder: "Type to find a label, or to add one",
    autocomplete: "off",
    autocapitalize: "off",
    spellcheck: "false",
    maxlength: 1000,
    oninput: () => this.#filter(),
  });
  #list = html("ul.options", { id: "label-options", role: "listbox", "aria-label": "Labels" });
  element = html("div.picker", this.#search, this.#list);

  several = false; // whether labels are ticked, and then accepted together
  #decide;
  #names = [];
  #probs = new Map();
  #chosen = new Set();
  #options = []; // each {name, isNew}
  #active = NONE;

  // `decide(labels)` is called with the choice.
  constructor(decide) {
    this.#decide = decide;
  }

  // A short list keeps its order, so that each label keeps its number. A long one starts with the
  // likeliest. `chosen` is what Enter gives if nothing is changed.
  show(names, probs, chosen) {
    this.#probs = new Map(Object.entries(probs));
    this.#chosen = new Set(chosen);
    this.#list.ariaMultiSelectable = this.several;
    const rank = (name) => (this.#chosen.has(name) ? 2 : (this.#probs.get(name) ?? 0));
    this.#names = names.length > NUMBERED ? names.toSorted((a, b) => rank(b) - rank(a)) : names;
    this.clear();
  }

  get chosen() {
    return [...this.#chosen];
  }

  get isSearching() {
    return this.#search.value !== "";
  }

  // Whether digits choose labels. They do not if a label could be mistaken for its number.
  get isNumbered() {
    return !this.#names.some((name) => /^\d/.test(name));
  }

  clear() {
    this.#search.value = "";
    this.#filter();
  }

  focus() {
    this.#search.focus({ preventScroll: true });
  }

  // Returns whether the key was one of the picker's.
  press({ key, repeat }) {
    if (key === "ArrowDown" || key === "ArrowUp") this.#move(key === "ArrowDown" ? 1 : -1);
    else if (key === "Escape") this.clear();
    else if (key === "Enter") repeat || this.#enter();
    else if (/^[1-9]$/.test(key) && !this.isSearching && this.isNumbered)
      repeat || this.#take(key - 1);
    else return false;
    return true;
  }

  accept() {
    if (this.several) this.#decide(this.chosen);
    else this.#take(this.#active);
  }

  #enter() {
    if (this.#active !== NONE) this.#take(this.#active);
    else if (!this.isSearching) this.accept();
  }

  #take(at) {
    const option = this.#options[at];
    if (!option) return;
    if (!this.several) return this.#decide([option.name]);
    if (option.isNew) this.#names = [...this.#names, option.name];
    if (!this.#chosen.delete(option.name)) this.#chosen.add(option.name);
    this.clear();
  }

  #move(step) {
    const first = this.several ? NONE : 0;
    this.#activate(Math.max(first, Math.min(this.#active + step, this.#options.length - 1)));
  }

  #filter() {
    const typed = this.#search.value.trim();
    const query = fold(typed);
    const words = query.split(" ");
    const closeness = (name) =>
      (name === typed) + (fold(name) === query) + fold(name).startsWith(query);
    const found = this.#names
      .filter((name) => words.every((word) => fold(name).includes(word)))
      .sort((a, b) => closeness(b) - closeness(a));
    const isNew = typed && !found.some((name) => fold(name) === query);
    this.#options = [
      ...found.map((name) => ({ name })),
      ...(isNew ? [{ name: typed, isNew }] : []),
    ];
    replace(
      this.#list,
      this.#options.map((option, at) => this.#row(option, at)),
    );
    this.#list.scrollTop = 0;
    // A new label is never the default, so that Enter after a typing mistake adds nothing.
    const guess = this.several ? NONE : found.indexOf(this.chosen[0]);
    this.#activate(!typed ? guess : found.length ? 0 : NONE);
  }

  #row({ name, isNew }, at) {
    const numbered = !this.isSearching && this.isNumbered && at < NUMBERED;
    const prob = this.#probs.get(name);
    const attributes = {
      id: `label-option-${at}`,
      role: "option",
      "aria-checked": this.several && String(this.#chosen.has(name)),
      style: { "--strength": prob ?? 0 },
      onmousedown: (event) => event.preventDefault(), // keeps the focus in the search
      onclick: ({ detail }) => detail < 2 && this.#take(at),
    };
    return html(
      "li",
      attributes,
      html("kbd", numbered && String(at + 1)),
      html("span.name", isNew ? `Add the new label “${name}”` : name),
      html("small", isNew ? "↓ then Enter" : prob != null && percent(prob, 0)),
    );
  }

  #activate(at) {
    this.#active = at;
    const rows = [...this.#list.children];
    rows.forEach((row, place) => (row.ariaSelected = place === at));
    this.#search.setAttribute("aria-activedescendant", rows[at]?.id ?? "");
    if (this.element.contains(document.activeElement))
      rows[at]?.scrollIntoView({ block: "nearest" });
  }
}
