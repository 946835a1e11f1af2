// Verdicts and corrections. Each is sent with the version of the reply that the person saw.

import { here } from "./place.js";
import { replyOf } from "./queue.js";
import { countWaiting } from "./session.js";

const CONFLICT = 409;

/** What a correction starts from: the last one, or else the reply. */
export function lastWords({ verdict, reply, flaw }) {
  const correction = verdict && !verdict.correct && verdict.entry?.rationale;
  return correction || (flaw === "empty" ? "" : reply);
}

export function openCorrection(id) {
  const place = here();
  const reply = replyOf(place, id);
  const text = place.known.get("outcomes", id, "unstored") ?? lastWords(reply);
  const fresh = { reply, text, original: text, reason: reply.verdict?.reason ?? "" };
  const draft = place.typed.get("corrections", id) ?? fresh;
  place.typed.set(["corrections", id], { ...draft, isOpen: true });
}

/** It is kept, unless nothing was typed. */
export function closeCorrection(id) {
  const { typed } = here();
  const draft = typed.get("corrections", id);
  const isTouched =
    draft.text !== draft.original || draft.reason !== (draft.reply.verdict?.reason ?? "");
  if (isTouched) typed.merge(["corrections", id], { isOpen: false });
  else discardCorrection(id);
}

export function discardCorrection(id, place = here()) {
  place.known.set(["replies", id], replyOf(place, id));
  place.typed.set(["corrections", id]);
}

/** Resolves to whether the server made the change. A reply takes one change at a time. */
async function change(place, id, sending, method, options) {
  if (place.known.get("outcomes", id, "sending")) return false;
  place.known.set(["outcomes", id], { sending });
  try {
    const { note, ...reply } = await place.call(method, `replies/${id}/verdict`, options);
    learn(place, reply);
    const unstored = reply.verdict?.entry ? undefined : sending.correction;
    place.known.set(["outcomes", id], { note, unstored, isUndone: !reply.verdict });
    countWaiting(place);
    return true;
  } catch (error) {
    const now =
      error.status === CONFLICT && (await place.call("GET", `replies/${id}`).catch(() => null));
    if (now) learn(place, now);
    place.known.set(["outcomes", id], { error: error.message });
    return false;
  }
}

/** Once the person has been shown how a reply now stands, their draft may be saved over that. */
function learn(place, reply) {
  place.known.merge(["replies", reply.id], reply);
  if (place.typed.get("corrections", reply.id))
    place.typed.merge(["corrections", reply.id], { reply });
}

function send(place, id, { verdict, version, reason }) {
  const share = Boolean(place.typed.get("shared", id));
  const sending = typeof verdict === "string" ? { correction: verdict } : { correct: verdict };
  return change(place, id, sending, "PUT", { body: { verdict, version, reason, share } });
}

export function judge(id, correct) {
  const place = here();
  return send(place, id, { verdict: correct, version: replyOf(place, id).version, reason: "" });
}

export async function saveCorrection(id) {
  const place = here();
  const { text, reason, reply } = place.typed.get("corrections", id);
  const isSaved = await send(place, id, { verdict: text, version: reply.version, reason });
  if (isSaved) discardCorrection(id, place);
  return isSaved;
}

/** Give the verdict again, with a reason. */
export async function saveReason(id) {
  const place = here();
  const { verdict, version } = replyOf(place, id);
  const given = { verdict: verdict.correct, version, reason: place.typed.get("reasons", id) };
  if (await send(place, id, given)) place.typed.set(["reasons", id]);
}

/** A correction that is undone becomes a draft again. */
export async function undo(id) {
  const place = here();
  const reply = replyOf(place, id);
  const query = { version: reply.version };
  const isUndone = await change(place, id, { isUndo: true }, "DELETE", { query });
  const now = replyOf(place, id);
  if (isUndone && lastWords(reply) !== lastWords(now) && !place.typed.get("corrections", id)) {
    const draft = {
      text: lastWords(reply),
      original: lastWords(now),
      reason: reply.verdict.reason,
    };
    place.typed.set(["corrections", id], { ...draft, reply: now });
  }
}
