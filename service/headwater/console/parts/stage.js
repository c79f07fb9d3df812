// A results area with empty, loading and error states. Starting a task aborts the previous one.

import { json, modelPath, pause } from "./api.js";
import { html, replace } from "./dom.js";
import { percent } from "./numbers.js";

export class Stage {
  #status = html("div.status", { role: "status" });
  #content = html("div.content");
  #work = new AbortController();
  element = html("div.stage", this.#status, this.#content);

  empty(...message) {
    this.#begin();
    this.#finish("empty", html("p.empty", message));
  }

  show(result) {
    this.#begin();
    this.#finish("ready", result);
  }

  // `work(signal)` resolves to what is shown. Until then the old result stays, dimmed.
  // `model` is watched for a first-use download; `delay` waits for a pause in typing; `next`
  // is called once the result is on the page.
  async run(doing, work, { model, delay = 0, next } = {}) {
    const signal = this.#begin();
    this.element.dataset.state = "loading";
    this.#content.ariaBusy = true;
    this.say(`${doing}…`);
    try {
      if (delay) await pause(delay, signal);
      if (model) this.#watchDownload(model, signal).catch(() => {}); // `work` reports any failure
      const result = await work(signal);
      if (signal.aborted) return;
      this.#finish("ready", result);
      next?.();
    } catch (error) {
      if (signal.aborted) return;
      this.#finish(
        "error",
        failure(error, () => this.run(doing, work, { model, next })),
      );
    }
  }

  cancel() {
    this.#work.abort();
  }

  #begin() {
    this.cancel();
    this.#work = new AbortController();
    return this.#work.signal;
  }

  #finish(state, result) {
    this.element.dataset.state = state;
    this.#content.ariaBusy = null;
    replace(this.#status);
    replace(this.#content, result);
  }

  // What the running task is doing.
  say(...message) {
    replace(this.#status, html("span.waiting", message));
  }

  async #watchDownload(model, signal) {
    const waiting = () => !signal.aborted && this.element.dataset.state === "loading";
    for (await pause(600, signal); waiting(); await pause(600, signal)) {
      const { download, loaded } = await json({ path: modelPath(model) }, signal);
      if (!waiting()) return;
      if (download != null) {
        const bar = html("progress", { value: download, "aria-label": "Download" });
        this.say(`Downloading ${model}, on its first use only: ${percent(download, 0)}`, bar);
      } else {
        this.say(loaded ? `Running ${model}…` : `Loading ${model}…`);
        if (loaded) return;
      }
    }
  }
}

export function failure(error, retry) {
  if (error.status === undefined) console.error(error); // a bug in the console, not an API error
  const needsKey = error.status === 401;
  const enterKey = () => document.querySelector("#key").select();
  return html(
    "div.error",
    { role: "alert" },
    html("p", needsKey ? "This server needs a valid API key." : withCode(error.message)),
    needsKey && html("button", { type: "button", onclick: enterKey }, "Enter the key"),
    !needsKey && retry && html("button", { type: "button", onclick: retry }, "Try again"),
  );
}

// The API's messages put the names of fields between backticks.
export const withCode = (message) =>
  message.split(/`([^`]+)`/).map((part, at) => (at % 2 ? html("code", part) : part));
