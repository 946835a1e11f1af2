// Verdicts and corrections. Each is sent with the version of the reply that the person saw.

import { notify } from "./notice.js";
import { here } from "./place.js";
import { replyOf } from "./queue.js";
import { CONFLICT, SIGNED_OUT } from "./server.js";
import { countWaiting } from "./session.js";

/** What a correction starts from: the last one, or else the reply. */
export function lastWords({ verdict, reply, flaw }) {
  const correction = verdict && !verdict.correct && verdict.entry?.rationale;
  return correction || (flaw === "empty" ? "" : reply);
}

/** A correction is changed or undone, but not rejected: the server would keep it. */
export function allows({ verdict, is_unfit }, correct) {
  return correct ? !is_unfit : !(verdict?.entry && !verdict.correct);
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
async function change(place, id, method, part, options) {
  if (place.known.get("outcomes", id, "sending")) return false;
  const request = place.call(method, `replies/${id}/${part}`, options);
  const sending = request.then(
    (answer) => succeed(place, answer, options.body?.verdict),
    (error) => fail(place, id, error),
  );
  place.known.set(["outcomes", id], { sending });
  return sending;
}

function succeed(place, { note, ...reply }, given) {
  const unstored = typeof given === "string" && !reply.verdict?.entry ? given : undefined;
  learn(place, reply);
  place.known.set(["outcomes", reply.id], { note, unstored, isUndone: !reply.verdict });
  countWaiting(place);
  return true;
}

/** The person may be some cards further on by now, so the card alone is not enough to tell them. */
async function fail(place, id, { status, message }) {
  const now = status === CONFLICT && (await place.call("GET", `replies/${id}`).catch(() => null));
  if (now) learn(place, now);
  place.known.set(["outcomes", id], { error: message });
  if (status !== SIGNED_OUT) notify(`Not saved: “${replyOf(place, id)?.question.slice(0, 60)}”`);
  return false;
}

/** Once the person has been shown how a reply now stands, their draft may be saved over that. */
function learn({ known, typed }, reply) {
  known.merge(["replies", reply.id], reply);
  if (typed.get("corrections", reply.id)) typed.merge(["corrections", reply.id], { reply });
}

function send(place, id, given) {
  const share = Boolean(place.typed.get("shared", id));
  return change(place, id, "PUT", "verdict", { body: { ...given, share } });
}

export function judge(id, correct) {
  const place = here();
  return send(place, id, { verdict: correct, version: replyOf(place, id).version });
}

export async function saveCorrection(id) {
  const place = here();
  const { text, reason, reply } = place.typed.get("corrections", id);
  const isSaved = await send(place, id, { verdict: text, version: reply.version, reason });
  if (isSaved) discardCorrection(id, place);
}

export async function saveReason(id) {
  const place = here();
  const body = { reason: place.typed.get("reasons", id), version: replyOf(place, id).version };
  if (await change(place, id, "PUT", "reason", { body })) place.typed.set(["reasons", id]);
}

/** It waits for a verdict that is on its way. A correction that is undone becomes a draft again. */
export async function undo(id) {
  const place = here();
  const sending = place.known.get("outcomes", id, "sending");
  if ((sending && !(await sending)) || !replyOf(place, id).verdict) return;
  const before = replyOf(place, id);
  const query = { version: before.version };
  if (!(await change(place, id, "DELETE", "verdict", { query }))) return;
  const reply = replyOf(place, id);
  const [text, original] = [before, reply].map(lastWords);
  if (text === original || place.typed.get("corrections", id)) return;
  place.typed.set(["corrections", id], { reply, text, original, reason: before.verdict.reason });
}
