// Ask a question, and see what the answer drew on.

import { call, session } from "./api.js";
import { counted, el, fill, onSubmit, quiet, turns } from "./dom.js";
import { described } from "./entries.js";
import { judging } from "./review.js";

function source(hit, at) {
  const weight = hit.posterior ?? hit.prior;
  const before = hit.posterior === undefined ? "" : `, from a prior of ${hit.prior.toFixed(2)}`;
  const words = `weight ${weight.toFixed(2)}${before} · score ${hit.score.toPrecision(3)}`;
  const meter = el("meter", { value: weight, "aria-label": "weight" });
  return el("article", {}, described(hit, "h4", `[${at + 1}] `), el("p", { class: "quiet" }, meter, words));
}

function answered({ id, text, notes, sources, prompt, correct, prompt_tokens, output_tokens }) {
  const verdict = correct !== null && `The verifier judged it ${correct ? "right" : "wrong"}.`;
  return [
    el(
      "article",
      {},
      el("h3", {}, "Answer"),
      el("pre", {}, text),
      quiet(`${counted(prompt_tokens, "token")} read, ${output_tokens} written`, verdict, ...notes),
      id && session.can_teach && judging(id, text),
    ),
    turns("The exact prompt", prompt),
    el("h3", {}, "Sources"),
    sources.length ? sources.map(source) : quiet("Nothing in the memory was used."),
  ];
}

export function setUp(place, form) {
  onSubmit(form, async ({ question, decode, model }) => {
    const body = { question: question.value, decode: decode.value || null, model: model.value || null };
    const asked = session.collection;
    fill(place, quiet("Writing…"));
    const answer = await call("POST", "api/ask", body).finally(() => fill(place));
    if (session.collection === asked) fill(place, answered(answer));
  });
}
