// Ask a question, follow what its answer waits for, and cancel it.

import { here } from "./place.js";

export const USUAL = { question: "", model: "", decode: "", hops: "1", claim: false };

export const askForm = (place = here()) => ({ ...USUAL, ...place.typed.get("ask") });

export function cancelQuestion(place = here()) {
  place.known.get("asking", "stop")?.abort();
  place.known.set(["asking"], { isCancelled: true });
}

/** A new question takes the place of one that is still being answered. */
export async function askQuestion() {
  const place = here();
  const { question, model, decode, hops, claim } = askForm(place);
  const body = { question, model: model || null, decode: decode || null, hops: +hops, claim };
  const stop = new AbortController();
  place.known.get("asking", "stop")?.abort();
  place.known.set(["asking"], { stop, began: Date.now(), text: "" });
  try {
    const options = { body: { ...body, stream: true }, signal: stop.signal };
    for await (const event of place.stream("ask", options)) {
      if (stop.signal.aborted) return;
      if (event.error) throw new Error(event.error.message);
      if (event.result) return finish(place, event.result);
      place.known.merge(["asking"], progressed(place.known.get("asking"), event));
    }
  } catch (error) {
    if (!stop.signal.aborted) place.known.set(["asking"], { error: error.message });
  }
}

function progressed(asking, { text, wait }) {
  if (!wait) return { text: asking.text + text, pause: null };
  if (wait.on === "reply") return { stage: asking.stage ?? "model", pause: null };
  if (wait.on !== "turn") return { stage: wait.on, model: wait.detail, text: "", pause: null };
  const cause = wait.detail || asking.pause?.cause;
  return { pause: { cause, until: Date.now() + 1000 * wait.seconds } };
}

function finish(place, answer) {
  if (answer.reply) {
    place.known.set(["replies", answer.reply.id], answer.reply);
    if (!answer.reply.verdict) place.known.set(["waiting"], (place.known.get("waiting") ?? 0) + 1);
  }
  place.known.set(["asking"], { answer });
}
