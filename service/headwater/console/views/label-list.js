// The card that lists a model's stored labels, to search, change, delete and download them.

import { json, modelPath, send } from "../parts/api.js";
import { passage } from "../parts/classifiers.js";
import { TYPING, button, more } from "../parts/controls.js";
import { card, table } from "../parts/display.js";
import { html, replace } from "../parts/dom.js";
import { count, number } from "../parts/numbers.js";
import { Stage, failure } from "../parts/stage.js";
import { namesOf } from "./label-queue.js";

export const SHOWN_LABELS = 10;

// `first` is the route's reply. `onEdit` gets a label to change; `onDeleted` follows a deletion.
export function labelList({ model, first, onEdit, onDeleted }) {
  const path = `${modelPath(model)}/labels`;
  const stage = new Stage();
  const total = html("span");
  const counts = html("div");
  const problem = html("div");
  const search = html("input", {
    type: "search",
    "aria-label": "Search the labelled texts",
    placeholder: "Search the labelled texts",
    oninput: () => reload(TYPING),
  });
  let classes = [];

  // Known labels keep their places, so that their numbers do not change.
  const addClasses = (names) => (classes = [...new Set([...classes, ...names])]);

  function render(reply) {
    classes = addClasses(Object.keys(reply.counts)).filter((one) =>
      Object.hasOwn(reply.counts, one),
    );
    replace(total, count(reply.total, "text"));
    const byLabel = [
      ["Label", (name) => name, "words"],
      ["Texts", (name) => number(reply.counts[name])],
    ];
    replace(counts, table("Texts by label", byLabel, classes));
    const actions = (one) => [
      one.text != null && [button("Change", () => onEdit(one)), " "],
      // A double click must not also delete the row that moves up.
      button("Delete", ({ detail }) => detail < 2 && attempt(() => remove(one))),
    ];
    const columns = [
      ["Text", passage, "words"],
      ["Label", ({ label, labels }) => label ?? namesOf(labels), "words"],
      ["Action", actions, "buttons"],
    ];
    if (reply.data.length) return table("Latest labels", columns, reply.data);
    return html("p.empty", reply.total ? "No labelled text holds that." : "No label yet.");
  }

  function reload(delay) {
    const query = { limit: SHOWN_LABELS, containing: search.value || undefined };
    const load = async (signal) => render(await json({ path, query }, signal));
    stage.run("Listing the labels", load, { delay });
  }

  async function attempt(work) {
    replace(problem);
    await work().catch((error) => replace(problem, failure(error)));
  }

  async function remove({ id }) {
    if (!confirm("Delete this text's label, and its earlier ones?")) return;
    await send({ path: `${path}/${id}`, method: "DELETE" });
    element.focus({ preventScroll: true });
    reload();
    onDeleted();
  }

  async function download() {
    const file = await (await send({ path: `${path}/download`, accept: "text/csv" })).blob();
    const href = URL.createObjectURL(file);
    html("a", { download: `${model}-labels.csv`, href }).click();
    URL.revokeObjectURL(href);
  }

  const element = card(
    "Your labels",
    total,
    search,
    stage.element,
    more("Texts by label", counts),
    html(
      "div.actions",
      button("Download as CSV", () => attempt(download)),
    ),
    problem,
  );
  element.tabIndex = -1;
  stage.show(render(first));
  return { element, reload, addClasses, classes: () => classes };
}
