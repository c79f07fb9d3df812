// Chooses one label, or several, by keyboard or pointer. Every letter goes to the search, so that
// typing a label's name can never set off a shortcut.

import { percent } from "../parts/numbers.js";
import { html, useLayoutEffect, useRef, useState } from "../parts/ui.js";

const NUMBERED = 9;
const NONE = -1;
const fold = (text) =>
  text
    .toLowerCase()
    .replace(/[\s_-]+/g, " ")
    .trim();

// The names that hold each typed word, closest first, and then the typed name if it is new.
function optionsFor(names, typed) {
  const query = fold(typed);
  const closeness = (name) =>
    (name === typed) + (fold(name) === query) + fold(name).startsWith(query);
  const found = names
    .filter((name) => query.split(" ").every((word) => fold(name).includes(word)))
    .sort((a, b) => closeness(b) - closeness(a));
  const isNew = typed && !found.some((name) => fold(name) === query);
  return [...found.map((name) => ({ name })), ...(isNew ? [{ name: typed, isNew }] : [])];
}

// It starts afresh at each `turn`. With `several`, labels are ticked and then accepted together.
// `decide(labels)` is called with the choice.
export function usePicker({ item, classes, several, turn, decide }) {
  const [kept, setKept] = useState({});
  const guess = item?.guess ?? [];
  const state = kept.turn === turn ? kept : { turn, search: "", chosen: guess, added: [] };
  const { search, chosen, added } = state;
  const update = (changes) => setKept({ ...state, moved: undefined, ...changes });

  // A short list keeps its order, so that each label keeps its number. A long one starts with the
  // likeliest.
  const probs = new Map(Object.entries(item?.probs ?? {}));
  const rank = (name) => (guess.includes(name) ? 2 : (probs.get(name) ?? 0));
  const names = [...new Set([...classes, ...added])];
  if (classes.length > NUMBERED) names.sort((a, b) => rank(b) - rank(a));
  const options = optionsFor(names, search.trim());

  const isSearching = search !== "";
  // Digits do not choose labels if a label could be mistaken for its number.
  const isNumbered = !names.some((name) => /^\d/.test(name));
  // A new label is never the default, so that Enter after a typing mistake adds nothing.
  const usual = search.trim()
    ? options.findIndex(({ isNew }) => !isNew)
    : options.findIndex(({ name }) => !several && name === guess[0]);
  const active = state.moved ?? usual;

  function take(at) {
    if (!options[at]) return;
    const { name, isNew } = options[at];
    if (!several) return decide([name]);
    const ticked = chosen.includes(name) ? chosen.filter((one) => one !== name) : [...chosen, name];
    update({ search: "", chosen: ticked, added: isNew ? [...added, name] : added });
  }

  const accept = () => (several ? decide(chosen) : take(active));
  const enter = () => (active !== NONE ? take(active) : isSearching || accept());
  const move = (step) =>
    update({ moved: Math.max(several ? NONE : 0, Math.min(active + step, options.length - 1)) });

  // Returns whether the key was one of the picker's.
  function press({ key, repeat }) {
    if (key === "ArrowDown" || key === "ArrowUp") move(key === "ArrowDown" ? 1 : -1);
    else if (key === "Escape") update({ search: "" });
    else if (key === "Enter") repeat || enter();
    else if (/^[1-9]$/.test(key) && !isSearching && isNumbered) repeat || take(key - 1);
    else return false;
    return true;
  }

  const list = useRef();
  useLayoutEffect(() => {
    if (state.moved === undefined) list.current?.scrollTo(0, 0);
    else list.current?.children[active]?.scrollIntoView({ block: "nearest" });
  }, [turn, search, active]);

  // Pressing the pointer is prevented, to keep the focus in the search.
  const row = ({ name, isNew }, at) =>
    html`<li id="label-option-${at}" role="option" aria-selected=${at === active}
      aria-checked=${several ? chosen.includes(name) : undefined} style=${{ "--strength": probs.get(name) ?? 0 }}
      onMouseDown=${(event) => event.preventDefault()} onClick=${({ detail }) => detail < 2 && take(at)}>
      ${!isSearching && isNumbered && at < NUMBERED && html`<kbd>${at + 1}</kbd>`}
      <span class="name">${isNew ? `Add the new label “${name}”` : name}</span>
      <small>${isNew ? "↓ then Enter" : probs.has(name) && percent(probs.get(name), 0)}</small>
    </li>`;
  const element = html`<div class="picker">
    <input role="combobox" aria-label="Find or add a label" aria-controls="label-options" aria-expanded="true"
      aria-activedescendant=${active === NONE ? undefined : `label-option-${active}`}
      placeholder="Type to find a label, or to add one" autocomplete="off" autocapitalize="off"
      spellcheck=${false} maxlength="1000" value=${search} onInput=${({ target }) => update({ search: target.value })} />
    <ul class="options" id="label-options" ref=${list} role="listbox" aria-label="Labels"
      aria-multiselectable=${Boolean(several)}>${options.map(row)}</ul>
  </div>`;
  return { element, press, accept, isSearching, isNumbered };
}
