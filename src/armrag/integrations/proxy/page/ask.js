// Ask a question, and see what the answer drew on.

import { call, session } from "./api.js";
import { counted, el, fill, onSubmit, quiet, turns } from "./dom.js";
import { described } from "./entries.js";
import { judging } from "./review.js";

function source(hit, at) {
  const entry = described(hit, "h4", `[${at + 1}] `);
  const weight = hit.posterior ?? hit.prior;
  if (weight === undefined) return el("article", {}, entry, hit.hop && quiet(`found in hop ${hit.hop}`));
  const before = hit.posterior === undefined ? "" : `, from a prior of ${hit.prior.toFixed(2)}`;
  const words = `weight ${weight.toFixed(2)}${before} · score ${hit.score.toPrecision(3)}`;
  const meter = el("meter", { value: weight, "aria-label": "weight" });
  return el("article", {}, entry, el("p", { class: "quiet" }, meter, words));
}

function fact({ text, hop, number, title }) {
  return el("li", {}, text, quiet(`hop ${hop}`, `[${number}] ${title}`));
}

const STAGES = {
  reuse: "Reused from verified solutions, with no model",
  model: "Written by the model",
  repair: "Written by the model, at its second try",
  fallback: "Written by the fallback model",
  abstain: "No stage had an answer that could be accepted",
};

function answered({ id, text, stage, confidence, notes, sources, chain, prompt, correct, prompt_tokens, output_tokens }) {
  const verdict = correct !== null && `The verifier judged it ${correct ? "right" : "wrong"}.`;
  return [
    el(
      "article",
      {},
      el("h3", {}, "Answer"),
      el("pre", {}, text),
      quiet(STAGES[stage], confidence !== null && `confidence ${Math.floor(100 * confidence)}%`),
      quiet(`${counted(prompt_tokens, "token")} read, ${output_tokens} written`, verdict, ...notes),
      id && session.can_teach && judging(id, text),
    ),
    chain.length > 0 && [el("h3", {}, "Chain of facts"), el("ol", {}, chain.map(fact))],
    turns("The exact prompt", prompt),
    el("h3", {}, "Sources"),
    sources.length ? sources.map(source) : quiet("Nothing in the memory was used."),
  ];
}

export function setUp(place, form) {
  onSubmit(form, async ({ question, decode, model, hops, claim }) => {
    const body = { question: question.value, decode: decode.value || null, model: model.value || null };
    Object.assign(body, { hops: Number(hops.value), claim: Boolean(claim.value) });
    const asked = session.collection;
    fill(place, quiet("Writing…"));
    const answer = await call("POST", "api/ask", body).finally(() => fill(place));
    if (session.collection === asked) fill(place, answered(answer));
  });
}
