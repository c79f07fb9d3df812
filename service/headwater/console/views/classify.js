// Classify: type and see probabilities, with words shaded by their contribution.

import { json } from "../parts/api.js";
import { ABSTENTIONS } from "../parts/classifiers.js";
import {
  TYPING,
  checkField,
  checkbox,
  exampleButtons,
  field,
  frame,
  modelRefresher,
  more,
  select,
  textArea,
} from "../parts/controls.js";
import { answeredBy, bar, card, notices, scale, shaded, table } from "../parts/display.js";
import { html } from "../parts/dom.js";
import { fixed, number } from "../parts/numbers.js";
import { Snippets, pythonCall } from "../parts/snippets.js";
import { Stage, withCode } from "../parts/stage.js";

const EXAMPLES = {
  Mixed: "The plot is thin, but the acting is wonderful and I left smiling.",
  Negation: "The soup was not bad at all.",
  Sarcasm: "Great, the handle came off on the first day.",
};
const MAX_LABELS = 10;
const REASONS = {
  off_topic:
    "The text is unlike those that the model was trained on, so its `off_topic_rate` turns it " +
    "away. The model's scores say little about such a text.",
  unsure: "The answer's probability is below the threshold that `abstain_precision` set.",
  target: "The model's `target` gives one label a threshold of its own, which decided this answer.",
};

export function classify() {
  const stage = new Stage();
  const snippets = new Snippets();
  const model = select(["sentiment"], () => update());
  const text = textArea(EXAMPLES.Mixed, () => update(TYPING), 5);
  const pair = textArea("", () => update(TYPING), 3);
  const explain = checkbox({ checked: true, onchange: () => update() });

  function update(delay) {
    if (text.value.trim()) return stage.run("Classifying", ask, { model: model.value, delay });
    snippets.show();
    stage.empty("Type a text to see what the model makes of it.");
  }

  async function ask(signal) {
    const texts = { text: text.value, text_pair: pair.value || undefined };
    const inputs = texts.text_pair ? [texts] : texts.text;
    const body = { model: model.value, inputs, explain: explain.checked };
    const python = [pythonCall("reply = client.classify", body), "print(reply.results[0])"];
    const call = { path: "v1/classify", body, python };
    snippets.show(call);
    const reply = await json(call, signal);
    const [result] = reply.results;
    return [
      notices(reply.notices),
      card("Answer", answeredBy(reply), answer(result), reason(result), probabilities(result)),
      result.explanation && explanation(texts, result),
    ];
  }

  const element = frame({
    title: "Classify",
    lede: "See what a classifier answers, and which words move it.",
    controls: [
      field("Model", model),
      field("Text", text),
      exampleButtons(EXAMPLES, (example) => {
        text.value = example;
        update();
      }),
      checkField("Shade the words", explain),
      more("A pair of texts", field("Second text", pair, "For a model that was trained on pairs.")),
    ],
    results: stage.element,
    snippets,
  });
  return { element, refresh: modelRefresher(stage, model, ["classifier"], update) };
}

const ranked = (probs) => Object.entries(probs).sort(([, a], [, b]) => b - a);

function answer({ label, labels, value, values, abstained }) {
  const outputs = values && Object.entries(values).map(([name, one]) => `${name}: ${number(one)}`);
  const several = labels ?? outputs;
  const text = several ? several.join(", ") || "No label" : value == null ? label : number(value);
  return html("p.answer", { "aria-live": "polite" }, ABSTENTIONS[abstained] ?? text);
}

// Why the answer is not simply the likeliest label.
function reason({ label, probs, abstained }) {
  const overruled = label != null && probs && probs[label] < ranked(probs)[0][1];
  const why = REASONS[abstained ?? (overruled && "target")];
  return why && html("p", withCode(why));
}

function probabilities({ probs }) {
  if (!probs) return null;
  const all = ranked(probs);
  const rows = all.slice(0, MAX_LABELS).map((entry) => html("li", html("div.bar", bar(...entry))));
  return [
    html("ol.bars", { "aria-label": "Probabilities" }, rows),
    all.length > MAX_LABELS &&
      html("small", `The likeliest ${MAX_LABELS} of ${all.length} labels.`),
  ];
}

function explanation(texts, { explanation: words, probs }) {
  const target = probs ? `“${ranked(probs)[0][0]}”` : "a higher value";
  const unit = probs ? "log-odds" : "value";
  const largest = Math.max(...words.map(({ contribution }) => Math.abs(contribution))) || 1;
  const span = ({ start, end, contribution }) => ({
    start,
    end,
    strength: Math.abs(contribution) / largest,
    tone: contribution >= 0 ? "for" : contribution > -0.05 * largest ? "against" : "against.clear",
    title: number(contribution, 3),
  });
  const passages = Object.entries(texts).map(
    ([name, text]) => text && shaded(text, words.filter(({ field }) => field === name).map(span)),
  );
  const columns = [
    ["Word", ({ word }) => word, "words"],
    ["Contribution", ({ contribution }) => fixed(contribution, 3)],
  ];
  return card(
    "Which words matter",
    `The fall in the ${unit} when a word is left out`,
    passages,
    scale(
      "diverging",
      `against (−${number(largest, 2)})`,
      `for ${target} (+${number(largest, 2)})`,
    ),
    more("The numbers", table("Contributions", columns, words)),
  );
}
