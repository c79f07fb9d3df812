// The card that shows one text at a time and stores what the user decides. The next text appears
// only once the server has stored the decision, so a failed call loses nothing.

import { json, modelPath, newIdempotencyKey } from "../parts/api.js";
import { passage } from "../parts/classifiers.js";
import { notices } from "../parts/display.js";
import { html, replace } from "../parts/dom.js";
import { count, number, percent } from "../parts/numbers.js";
import { pythonCall } from "../parts/snippets.js";
import { Stage, failure } from "../parts/stage.js";
import { LabelPicker } from "./label-picker.js";
import { keyOf, labeller } from "./label-sources.js";

// Milliseconds for which a new text takes no decision. Nobody reads it that fast: a key that comes
// sooner was pressed twice.
const DOUBLE_PRESS = 300;

export const namesOf = (labels) => labels.join(", ") || "no label";

export class LabelQueue {
  #stage = new Stage();
  #title = html("h2", "Text");
  #aside = html("small");
  #problem = html("div");
  #last = html("small.last", { role: "status" }, "Nothing done yet.");
  #hints = html("small.hints");
  #picker = new LabelPicker((labels) => this.#label(labels));
  #accept = action("button.primary", "Accept", "Enter", () => this.#picker.accept());
  #skip = action("button", "Skip", "→", () => this.#skipText());
  #undo = action("button", "Undo", "←", () => this.#undoLast());
  element = html(
    "section.card.labelling",
    { tabindex: -1, "aria-label": "Labelling", onkeydown: (event) => this.#press(event) },
    html("div.titled", this.#title, this.#aside),
    this.#stage.element,
    this.#problem,
    this.#picker.element,
    html("div.actions", this.#accept, this.#skip, this.#undo),
    this.#last,
    this.#hints,
  );

  #options;
  #texts = []; // the first is on show
  #done = []; // each {item, call}: the call that takes the decision back
  #remaining = 0;
  #notices = [];
  #ready = false;
  #timer;
  #unanswered; // {body, key} of a label whose reply was lost: the same key stores it only once

  // `classes()` gives the labels' names. `onChange(call, labels)` follows a label or its undoing.
  constructor(options) {
    this.#options = options;
    this.#picker.several = options.several;
    this.#stage.element.ariaLive = "polite";
    options.signal.addEventListener("abort", () => this.#stage.cancel());
    this.#fetch();
  }

  // Shows a text that already has a label, to change it.
  change({ text, text_pair, label, labels }) {
    if (this.#saving) return;
    const given = labels ?? [label];
    const item = { text, text_pair, probs: {}, guess: given, given, why: "Change its label" };
    this.#putBack({ ...item, isExtra: true });
    this.element.scrollIntoView({ block: "nearest" });
    this.focus();
  }

  // Drops the waiting texts that an older version chose.
  refreshTexts() {
    this.#texts = this.#texts.filter(({ replaceable }, at) => !at || !replaceable);
  }

  // On a touch screen the search is left alone, since focusing it would cover the labels with keys.
  focus() {
    if (this.#picker.element.hidden || matchMedia("(pointer: coarse)").matches) {
      this.element.focus({ preventScroll: true });
    } else this.#picker.focus();
  }

  get #saving() {
    return this.element.ariaBusy === "true";
  }

  #press(event) {
    const { key, target, ctrlKey, metaKey, altKey, isComposing, repeat } = event;
    const pressesButton = target.matches("button, a") && (key === "Enter" || key === " ");
    if (pressesButton && repeat) event.preventDefault();
    if (ctrlKey || metaKey || altKey || isComposing || pressesButton) return;
    const button =
      !this.#picker.isSearching && { ArrowRight: this.#skip, ArrowLeft: this.#undo }[key];
    if (button && !repeat) button.click();
    if (button || this.#picker.press(event)) event.preventDefault();
    else if (key.length === 1) this.#picker.focus();
  }

  #fetch() {
    const load = async (signal) => {
      const onJob = ({ progress }) =>
        this.#stage.say(`Reading all the texts, this once: ${percent(progress?.fraction ?? 0, 0)}`);
      const batch = await this.#options.source.read(signal, onJob).catch((error) => {
        if (!signal.aborted) this.#showControls();
        throw error;
      });
      signal.throwIfAborted();
      [this.#texts, this.#remaining, this.#notices] = [batch.texts, batch.remaining, batch.notices];
      return this.#text();
    };
    this.#setReady(false);
    this.#stage.run("Choosing texts", load, { next: () => this.#showControls() });
  }

  #text() {
    const [item] = this.#texts;
    const ended = ["There is nothing more to label here. ", this.#options.whenEmpty];
    return [
      item ? html("div.shown", passage(item)) : html("p.empty", ended),
      item?.given && html("small", `Labelled now: ${namesOf(item.given)}`),
      notices(this.#notices),
    ];
  }

  #show() {
    this.#stage.show(this.#text());
    this.#showControls();
  }

  #showControls() {
    const [item] = this.#texts;
    const picker = this.#picker;
    const focused = this.element.contains(document.activeElement);
    const left = item && !item.isExtra && `${count(this.#remaining, "text")} left`;
    replace(this.#title, item?.why ?? "Texts");
    replace(
      this.#aside,
      [item?.row && `Row ${number(item.row)}`, left].filter(Boolean).join(" · "),
    );
    for (const one of [picker.element, this.#accept, this.#skip, this.#hints]) one.hidden = !item;
    if (item) {
      picker.several ||= item.several;
      picker.show(this.#options.classes(), item.probs, item.guess);
      replace(
        this.#hints,
        picker.several ? "Tick" : "Choose",
        picker.isNumbered && [" with ", html("kbd", "1"), "–", html("kbd", "9"), ", or"],
        [" with ", html("kbd", "↑"), " ", html("kbd", "↓"), " or a search, then Enter."],
      );
    }
    if (focused) this.focus();
    this.#setReady(false);
    this.#timer = setTimeout(() => this.#setReady(true), DOUBLE_PRESS);
  }

  #setReady(ready) {
    clearTimeout(this.#timer);
    this.#ready = ready;
    this.element.dataset.ready = ready;
    this.#undo.ariaDisabled = !this.#done.length;
  }

  // Runs one decision at a time. After a failure the text stays, and can be decided again.
  async #act(work) {
    if (!this.#ready) return;
    this.#setReady(false);
    this.element.ariaBusy = true;
    try {
      await work();
      replace(this.#problem);
    } catch (error) {
      replace(
        this.#problem,
        failure(error, () => (this.focus(), this.#act(work))),
      );
      this.#setReady(true);
    } finally {
      this.element.ariaBusy = null;
    }
  }

  #label(labels) {
    const [item] = this.#texts;
    if (!item) return;
    const { model, classes, onChange } = this.#options;
    const answer = this.#picker.several ? { labels } : { label: labels[0] };
    const added = labels.filter((one) => !classes().includes(one));
    const items = [{ ...textOf(item), ...answer }];
    const body = { items, new_labels: added.length ? added : undefined };
    const python = ["", pythonCall("client.add_labels", body, model)];
    const call = { path: `${modelPath(model)}/labels`, body, python };
    this.#act(async () => {
      const sent = JSON.stringify(items);
      if (this.#unanswered?.body !== sent)
        this.#unanswered = { body: sent, key: newIdempotencyKey() };
      const signed = { ...body, labeller: labeller() };
      const { ids } = await json({ ...call, body: signed, idempotencyKey: this.#unanswered.key });
      this.#unanswered = undefined;
      onChange(call, labels);
      const undo = { path: `${call.path}/${ids[0]}/undo`, method: "POST" };
      this.#advance(item, undo, `Labelled ${namesOf(labels)}`);
    });
  }

  #skipText() {
    const [item] = this.#texts;
    if (!item) return;
    const path = `${modelPath(this.#options.model)}/skips`;
    const call = (skipped) => ({ path, body: { items: [textOf(item)], skipped } });
    this.#act(async () => {
      if (!item.isExtra) await json(call(true));
      this.#advance(item, !item.isExtra && call(false), item.isExtra ? "Unchanged" : "Skipped");
    });
  }

  #undoLast() {
    const last = this.#done.at(-1);
    if (!last) return;
    this.#act(async () => {
      await json(last.call).catch((error) => {
        if (error.code !== "label_not_found") throw error; // otherwise it is already gone
      });
      this.#done.pop();
      if (!last.item.isExtra) this.#remaining++;
      if (!last.call.body) this.#options.onChange();
      replace(this.#last, `Undone: ${last.item.text}`);
      this.#putBack(last.item);
    });
  }

  #advance(item, undo, outcome) {
    if (undo) this.#done.push({ item, call: undo });
    if (!item.isExtra) this.#remaining--;
    this.#texts = this.#texts.filter((one) => one !== item);
    replace(this.#last, `${outcome}: ${item.text}`);
    if (this.#options.signal.aborted) return;
    if (this.#texts.length) this.#show();
    else this.#fetch();
  }

  #putBack(item) {
    const others = this.#texts.filter((one) => keyOf(one) !== keyOf(item));
    this.#texts = [{ ...item, replaceable: false }, ...others];
    replace(this.#problem);
    this.#show();
  }
}

const textOf = ({ text, text_pair: pair }) => ({ text, text_pair: pair ?? undefined });

// The second click of a double click is ignored, since it would fall on the next text.
const action = (selector, name, key, act) =>
  html(
    selector,
    { type: "button", "aria-label": name, onclick: ({ detail }) => detail < 2 && act() },
    `${name} `,
    html("kbd", key),
  );
