// Language: the next token's distribution, and the text so far shaded by surprisal.

import { json } from "../parts/api.js";
import {
  TYPING,
  button,
  exampleButtons,
  field,
  frame,
  modelRefresher,
  more,
  select,
  textArea,
} from "../parts/controls.js";
import { answeredBy, bar, card, notices, scale, shaded, table, visible } from "../parts/display.js";
import { html } from "../parts/dom.js";
import { fixed, number, percent } from "../parts/numbers.js";
import { Snippets, pythonCall } from "../parts/snippets.js";
import { Stage } from "../parts/stage.js";

const EXAMPLES = {
  Story: "She opened the old wooden door and found a giraffe drinking a cup of",
  Pattern: "Monday, Tuesday, Wednesday, Thursday,",
  "Garden path": "The old man the boats",
};
const DARKEST_BITS = 20; // fixed, so that two texts can be compared by eye

export function language() {
  const stage = new Stage();
  const snippets = new Snippets();
  const model = select(["gpt2"], () => update());
  const prompt = textArea(EXAMPLES.Story, () => edited(TYPING), 6);
  const temperature = html("input", {
    type: "range",
    min: 0.1,
    max: 2,
    step: 0.1,
    value: 1,
    oninput: () => update(TYPING),
  });
  const temperatureLabel = html("span");
  const before = []; // the prompt as it was before each chosen token
  const undo = button("Take back a token", () => {
    prompt.value = before.pop();
    update();
  });

  function edited(delay) {
    before.length = 0;
    update(delay);
  }

  function update(delay) {
    undo.disabled = !before.length;
    temperatureLabel.textContent = fixed(temperature.valueAsNumber, 1);
    // Keep the keyboard focus in the token list after a token is chosen.
    const choosing = stage.element.contains(document.activeElement);
    const next = () => {
      const lost = document.activeElement === document.body;
      if (choosing && lost)
        stage.element.querySelector(".bars :enabled")?.focus({ preventScroll: true });
    };
    stage.run("Predicting", ask, { model: model.value, delay, next });
  }

  async function ask(signal) {
    const text = prompt.value;
    const calls = callsFor(model.value, text, temperature.valueAsNumber);
    snippets.show(...calls);
    const [next, scores] = await Promise.all(calls.map((call) => json(call, signal)));
    const choose = (piece) => {
      if (prompt.value !== text) return; // these tokens follow a prompt that has since changed
      before.push(text);
      prompt.value = text + piece;
      prompt.scrollTop = prompt.scrollHeight;
      update();
    };
    const byCode = new Map([...next.notices, ...(scores?.notices ?? [])].map((n) => [n.code, n]));
    return [notices([...byCode.values()]), distribution(next, choose), surprisal(text, scores)];
  }

  const element = frame({
    title: "Language",
    lede: "See what a language model expects next, and what surprised it so far.",
    controls: [
      field("Model", model),
      field("Text", prompt),
      exampleButtons(EXAMPLES, (example) => {
        prompt.value = example;
        edited();
      }),
      field(["Temperature ", temperatureLabel], temperature, "Sharpens or flattens the next token's odds."),
      undo,
    ],
    results: stage.element,
    snippets,
  });
  return { element, refresh: modelRefresher(stage, model, ["causal_lm"], update) };
}

function callsFor(model, prompt, temperature) {
  const predict = { model, prompt, temperature: temperature === 1 ? undefined : temperature };
  const score = { model, inputs: prompt };
  const next = {
    path: "v1/next-token",
    body: predict,
    python: [pythonCall("reply = client.next_token", predict), "print(reply.top)"],
  };
  const scores = {
    path: "v1/score",
    body: score,
    python: ["", pythonCall("scores = client.score", score), "print(scores.results[0].words)"],
  };
  return prompt.trim() ? [next, scores] : [next];
}

// Null for a token that is only a part of a character, which no text can end with.
function pieceOf({ bytes }) {
  try {
    return new TextDecoder("utf-8", { fatal: true, ignoreBOM: true }).decode(
      Uint8Array.from(bytes),
    );
  } catch {
    return null;
  }
}

function distribution(reply, choose) {
  const row = (token) => {
    const piece = pieceOf(token);
    const attributes = { type: "button", disabled: !piece, onclick: () => choose(piece) };
    const cells = bar(html("code", visible(token.token)), token.prob, reply.top[0].prob);
    return html("li", html("button.bar", attributes, cells));
  };
  const rest = Math.max(0, 1 - reply.top.reduce((sum, { prob }) => sum + prob, 0));
  return card(
    "Next token",
    answeredBy(reply),
    html("ol.bars", { "aria-label": "Next tokens" }, reply.top.map(row)),
    html(
      "small",
      `Choose one to go on. All other tokens share ${percent(rest)}. `,
      `Entropy: ${fixed(reply.entropy_bits)} bits. ␣ is a space.`,
    ),
  );
}

function surprisal(text, scores) {
  if (!scores) {
    const hint = "With no text, those are the likeliest starts of a document. Type, or choose one.";
    return card("Surprisal", "", html("p.empty", hint));
  }
  const [{ words, perplexity }] = scores.results;
  const span = ({ start, end, surprisal_bits: bits }) => ({
    start,
    end,
    strength: Math.min((bits ?? Infinity) / DARKEST_BITS, 1),
    tone: "surprise",
    title: bits == null ? "impossible" : `${fixed(bits, 1)} bits`,
  });
  const columns = [
    ["Word", ({ word }) => word, "words"],
    ["Surprisal (bits)", (word) => fixed(word.surprisal_bits)],
    ["Entropy (bits)", (word) => fixed(word.entropy_bits)],
    ["Rank", ({ rank }) => number(rank)],
  ];
  return card(
    "Surprisal",
    `Perplexity ${number(perplexity)}`,
    shaded(text, words.map(span)),
    scale("surprise", "expected (0 bits)", `surprising (${DARKEST_BITS} or more)`),
    more("The numbers", table("Surprisal of each word", columns, words)),
  );
}
