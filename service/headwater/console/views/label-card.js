// The card that shows one text at a time, and takes the keys that label, skip or undo.

import { namesOf } from "../parts/classifiers.js";
import { Button } from "../parts/controls.js";
import { empty, passage } from "../parts/display.js";
import { ActionFailure, Notices } from "../parts/messages.js";
import { count, number, percent } from "../parts/numbers.js";
import { Result } from "../parts/result.js";
import { html, useLayoutEffect, useRef } from "../parts/ui.js";
import { usePicker } from "./label-picker.js";

export function LabelCard({ queue, classes, form, whenEmpty, ...options }) {
  const { item, turn, embedding } = queue;
  const several = options.several || item?.several;
  const decide = (labels) => queue.label(labels, several);
  const picker = usePicker({ item, classes, several, turn, decide });
  const card = useRef();

  // On a touch screen the search is left alone, since focusing it would cover the labels with keys.
  function focus() {
    const search = !matchMedia("(pointer: coarse)").matches && card.current.querySelector("input");
    (search || card.current).focus({ preventScroll: true });
  }

  // A new text takes the focus, unless the user is in a menu or a field elsewhere.
  useLayoutEffect(() => {
    const { activeElement: active } = document;
    if (item?.isExtra) card.current.scrollIntoView({ block: "nearest" });
    if (card.current.contains(active) || !active.matches("select, input, textarea, nav a")) focus();
  }, [turn]);

  function press(event) {
    const { key, target, ctrlKey, metaKey, altKey, isComposing, repeat } = event;
    const pressesButton = target.matches("button, a") && (key === "Enter" || key === " ");
    if (pressesButton && repeat) event.preventDefault();
    if (ctrlKey || metaKey || altKey || isComposing || pressesButton || target.closest(".remedy"))
      return;
    const act = !picker.isSearching && { ArrowRight: queue.skip, ArrowLeft: queue.undo }[key];
    if (act && !repeat) act();
    if (act || picker.press(event)) event.preventDefault();
    else if (key.length === 1) focus();
  }

  const aside = [
    item?.row && `Row ${number(item.row)}`,
    item && !item.isExtra && `${count(queue.remaining, "text")} left`,
  ];
  const doing = embedding
    ? `Reading all the texts, this once: ${percent(embedding.progress?.fraction ?? 0, 0)}`
    : "Choosing texts";
  const text = () => html`
    <div class="shown" aria-live="polite">
      ${item ? passage(item) : !queue.task.loading && empty("There is nothing more to label here. ", whenEmpty)}
    </div>
    ${item?.given && html`<small>Labelled now: ${namesOf(item.given)}</small>`}
    <${Notices} list=${queue.notices} form=${form} />
  `;
  const action = (name, key, onPress, attributes) =>
    html`<${Button} onPress=${onPress} ...${attributes}>${name} <kbd aria-hidden="true">${key}</kbd><//>`;
  const hint = `${several ? "Tick" : "Choose"} with ${picker.isNumbered ? "1 to 9, " : ""}↑ ↓ or a search, then Enter.`;

  return html`<section class="card labelling" ref=${card} tabindex="-1" aria-label="Labelling"
    data-ready=${queue.isReady} onKeyDown=${press}>
    <div class="titled"><h2>${item?.why ?? "Texts"}</h2><small>${aside.filter(Boolean).join(" · ")}</small></div>
    <${Result} task=${queue.task} doing=${doing} form=${form}>${text}<//>
    <${ActionFailure} action=${queue.deciding} />
    ${item && picker.element}
    <div class="actions">
      ${item && action("Accept", "Enter", picker.accept, { class: "primary" })}
      ${item && action("Skip", "→", queue.skip)}
      ${action("Undo", "←", queue.undo, { off: !queue.done.length })}
    </div>
    <small class="last" role="status">${queue.outcome}</small>
    ${item && html`<small class="hints">${hint}</small>`}
  </section>`;
}
