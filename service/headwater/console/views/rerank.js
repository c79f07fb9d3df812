// Rerank: order documents by their relevance to a query.

import { Text } from "../parts/controls.js";
import { Card, answeredBy, empty, passage, table } from "../parts/display.js";
import { MoreOptions, Options, makeForm } from "../parts/forms.js";
import { Frame } from "../parts/frame.js";
import { Notices } from "../parts/messages.js";
import { ModelMenu, ofKind, offerImport } from "../parts/models.js";
import { number } from "../parts/numbers.js";
import { Result } from "../parts/result.js";
import { TYPING, useCall } from "../parts/tasks.js";
import { html } from "../parts/ui.js";

const EXAMPLE = {
  query: "How do I return a parcel?",
  documents: "Delivery takes two days.\nReturns are free for 30 days.\nWe accept all major cards.",
};

export const view = { title: "Rerank", component: Rerank, start: EXAMPLE, role: "inference" };

function Rerank({ choices, set }) {
  const { model, query = "", documents: lines = "" } = choices;
  const typed =
    (label, more) =>
    ({ value, onValue }) =>
      html`<${Text} live label=${label} value=${value} onValue=${(text) => onValue(text, true)} ...${more} />`;
  const form = makeForm(
    "POST /v1/rerank",
    { choices, set },
    {
      omit: ["rank_fields", "return_documents", "priority"], // these change nothing for plain texts
      main: {
        model: ({ value }) =>
          html`<${ModelMenu} suits=${ofKind("classifier")} value=${value}
          hint="A cross-encoder, or a classifier that was trained on pairs."
          onValue=${(one) => set({ model: one, label: undefined })} />`,
        query: typed("Query"),
        documents: typed("Documents", { rows: 8, hint: "One a line." }),
      },
    },
  );
  const documents = lines.split("\n").filter((line) => line.trim());
  const call = model &&
    query.trim() !== "" &&
    documents.length > 0 && {
      path: "v1/rerank",
      body: { ...form.values, documents },
      python: ["reply = client.rerank"],
      then: ["print(*reply.results, sep='\\n')"],
    };
  const task = useCall(call, { delay: TYPING });

  const controls = html`
    <${Options} form=${form} names=${Object.keys(form.main)} />
    <${MoreOptions} form=${form} />
  `;
  function show(reply, sent) {
    const text = ({ index, truncated }) => [
      passage({ text: sent.body.documents[index] }),
      truncated && html`<small>Only a part of it was read.</small>`,
    ];
    const columns = [
      ["Document", text, "words"],
      ["Place in your list", ({ index }) => index + 1],
      ["Relevance", ({ relevance_score: score }) => number(score, 3)],
    ];
    return html`
      <${Notices} list=${reply.notices} form=${form} />
      <${Card} title="Most relevant first" aside=${answeredBy(reply)}>
        ${table("Ranking", columns, reply.results, { stacks: true })}
      <//>
    `;
  }
  return html`<${Frame} title="Rerank" lede="Order documents by how well they answer a query."
    controls=${controls} calls=${[call]}>
    <${Result} task=${task} doing="Reranking" form=${form} model=${model}>${show}<//>
    ${!model && empty("Choose a model.", offerImport("reranker", "cross-encoder/ms-marco-MiniLM-L6-v2"))}
    ${model && !call && empty("Type a query and some documents.")}
  <//>`;
}
