// Attention: lines between tokens for one head, and the grid of all heads to choose from.

import { arrays } from "../parts/api.js";
import {
  TYPING,
  button,
  exampleButtons,
  field,
  frame,
  modelRefresher,
  select,
  textArea,
} from "../parts/controls.js";
import { answeredBy, card, notices } from "../parts/display.js";
import { html } from "../parts/dom.js";
import { Snippets, pythonCall } from "../parts/snippets.js";
import { Stage } from "../parts/stage.js";
import { headGrid } from "./attention-grid.js";
import { attentionLines } from "./attention-lines.js";

const EXAMPLES = {
  Pronoun: {
    text: "The river left its banks because it was too full.",
    layer: 8,
    head: 10,
    token: 7,
  },
  Pair: { text: "The cat sat on the mat.", pair: "A kitten lay on the rug.", layer: 10, head: 10 },
  Repeats: {
    model: "gpt2",
    text: "red fox blue owl green elk red fox blue owl",
    layer: 5,
    head: 5,
  },
};
const KINDS = ["masked_lm", "causal_lm", "encoder", "classifier"];
// The score that each Find button maximizes over the reply's `summary`.
const HEAD_SCORES = {
  "Previous token": (head) => head.previous,
  "Next token": (head) => head.next || null, // always 0 in a causal model
  Broadest: (head) => head.entropy_bits,
  Induction: (head) => head.induction,
};

export function attention() {
  const stage = new Stage();
  const snippets = new Snippets();
  const model = select(["bert"], () => changed());
  const text = textArea(EXAMPLES.Pronoun.text, () => changed(TYPING), 3);
  const pair = textArea("", () => changed(TYPING), 2);
  const level = select(
    [
      ["token", "Tokens"],
      ["word", "Whole words"],
    ],
    () => changed(),
  );
  const { layer, head, token } = EXAMPLES.Pronoun;
  const chosen = { layer, head, token }; // kept across replies, so typing keeps the same head

  function changed(delay) {
    chosen.token = undefined;
    update(delay);
  }

  function update(delay) {
    if (text.value.trim()) return stage.run("Tracing", ask, { model: model.value, delay });
    snippets.show();
    stage.empty("Type a sentence to see where each of its tokens looks.");
  }

  async function ask(signal) {
    const body = {
      model: model.value,
      text: text.value,
      text_pair: pair.value || undefined,
      level: level.value === "word" ? "word" : undefined,
    };
    snippets.show(callFor(body));
    const everything = {
      path: "v1/attention",
      body: { ...body, include: ["attention", "summary"] },
    };
    const reply = await arrays(everything, signal).catch((error) => {
      if (error.status === 413)
        error.message = "The text is too long to show every head. Shorten it.";
      throw error;
    });
    signal.throwIfAborted();
    const onChoice = () =>
      snippets.show(callFor({ ...body, layers: [chosen.layer], heads: [chosen.head] }));
    return [notices(reply.notices), explorer(reply, chosen, onChoice)];
  }

  function use(example) {
    model.value = example.model ?? "bert";
    text.value = example.text;
    pair.value = example.pair ?? "";
    level.value = "token";
    Object.assign(chosen, { layer: example.layer, head: example.head, token: example.token });
    update();
  }

  const element = frame({
    title: "Attention",
    lede: "See where each token looks, in any layer and head.",
    controls: [
      field("Model", model),
      field("Text", text),
      field("Second text", pair, "Optional: the two are read as a pair."),
      field("Units", level),
      exampleButtons(EXAMPLES, use),
    ],
    results: stage.element,
    snippets,
  });
  return { element, refresh: modelRefresher(stage, model, KINDS, update) };
}

function callFor(body) {
  const python = [pythonCall("reply = client.attention", body), "print(reply.attention[0][0])"];
  return { path: "v1/attention", body, python };
}

function explorer(reply, chosen, onChoice) {
  const { tokens, layers, heads, summary } = reply;
  const area = tokens.length ** 2;
  // `attention` is flat: (layer, head, query, key).
  const mapOf = (layer, head) => {
    const start = (layer * heads.length + head) * area;
    return reply.attention.subarray(start, start + area);
  };
  const title = html("span", { "aria-live": "polite" });
  const lines = attentionLines(reply, chosen);
  const grid = headGrid(reply, mapOf, choose);

  function choose(layer, head) {
    chosen.layer = Math.max(0, Math.min(layer, layers.length - 1));
    chosen.head = Math.max(0, Math.min(head, heads.length - 1));
    title.textContent = `Layer ${chosen.layer}, head ${chosen.head}`;
    lines.draw(mapOf(chosen.layer, chosen.head));
    grid.mark(chosen.layer, chosen.head);
    onChoice();
  }

  const finders = Object.entries(HEAD_SCORES).map(([name, measure]) => {
    const [best] = summary
      .filter((one) => measure(one) != null)
      .sort((a, b) => measure(b) - measure(a));
    return best && button(name, () => choose(best.layer, best.head));
  });
  choose(chosen.layer, chosen.head);
  return html(
    "div.explorer",
    card(title, "", lines.element),
    card(
      "All heads",
      answeredBy(reply),
      grid.element,
      html(
        "div.chips",
        { role: "group", "aria-label": "Find a head" },
        html("span", "Find"),
        finders,
      ),
    ),
  );
}
