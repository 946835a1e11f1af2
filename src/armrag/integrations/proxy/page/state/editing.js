// Changes to entries. Each is sent with the version of the entry that the person saw.

import { ask } from "./dialog.js";
import { entryIn, loadHistory } from "./entries.js";
import { notify } from "./notice.js";
import { here } from "./place.js";
import { CONFLICT, SIGNED_OUT } from "./server.js";

function fieldsOf({ kind, question, rationale, text, answer }) {
  if (kind === "passage") return { text };
  const hasOwnAnswer = typeof answer === "string" && answer;
  return { question, text: rationale, ...(hasOwnAnswer ? { answer } : {}) };
}

export function openEdit(slot) {
  const place = here();
  const entry = entryIn(place, slot);
  const draft = place.typed.get("edits", slot) ?? { entry, fields: fieldsOf(entry) };
  place.typed.set(["edits", slot], { ...draft, isOpen: true });
}

/** An answer that is the same as the reply goes on being so. */
export function typeInEdit(slot, name, text) {
  const { typed } = here();
  const fields = typed.get("edits", slot, "fields");
  const isFollowed = name === "text" && fields.answer === fields.text;
  typed.merge(["edits", slot, "fields"], { [name]: text, ...(isFollowed ? { answer: text } : {}) });
}

/** It is kept, unless nothing was typed. */
export function closeEdit(slot) {
  const { typed } = here();
  const { entry, fields } = typed.get("edits", slot);
  if (JSON.stringify(fields) === JSON.stringify(fieldsOf(entry))) discardEdit(slot);
  else typed.merge(["edits", slot], { isOpen: false });
}

export function discardEdit(slot, place = here()) {
  place.known.merge(["slots", slot], { entry: entryIn(place, slot), rivals: null });
  place.typed.set(["edits", slot]);
}

/** `request` gives the slot's new fields. A slot takes one change at a time. */
async function change(slot, request) {
  const place = here();
  const say = (fields) => place.known.merge(["slots", slot], fields);
  if (place.known.get("slots", slot, "sending")) return;
  say({ sending: true, said: "", error: "", rivals: null });
  try {
    const fields = await request(place);
    say({ ...fields, sending: false });
    if (fields.entry && place.known.get("slots", slot, "showsHistory"))
      await loadHistory(slot, place);
  } catch (error) {
    if (error.status === CONFLICT) await catchUp(place, slot).catch(() => {});
    say({ sending: false, error: error.message });
    if (error.status !== SIGNED_OUT) notify("A change to an entry was not saved.");
  }
}

/** Show what is in use now. Having been shown that, a draft may be saved over it. */
async function catchUp(place, slot) {
  const { id, family } = entryIn(place, slot);
  const { versions } = await loadHistory(slot, place);
  const inUse = versions.filter(({ status }) => status === "active");
  const entry =
    inUse.find((each) => each.family === family) ?? versions.find((each) => each.id === id);
  place.known.merge(["slots", slot], { entry, showsHistory: true });
  if (place.typed.get("edits", slot)) place.typed.merge(["edits", slot], { entry });
}

/** `replaces` are the ids of the rivals that the person has agreed to retire. */
export function saveEdit(slot, replaces = []) {
  return change(slot, async (place) => {
    const { entry, fields } = place.typed.get("edits", slot);
    const answer = fields.answer === entry.answer ? undefined : fields.answer;
    const options = { query: { version: entry.version }, body: { ...fields, answer, replaces } };
    const outcome = await place.call("PUT", `entries/${entry.id}`, options);
    if (outcome.rivals) return outcome;
    discardEdit(slot, place);
    const isNew = outcome.entry.id !== entry.id;
    return {
      ...outcome,
      said: isNew ? "Saved. History has the old version." : "Nothing had changed.",
    };
  });
}

/** Retire, restore or share an entry: the slot's own, or one from its history. */
export function act(slot, action, { id, version }, said) {
  return change(slot, async (place) => {
    const { entry } = await place.call("POST", `entries/${id}/${action}`, { query: { version } });
    return { entry, said };
  });
}

export async function forget(slot) {
  const { id } = entryIn(here(), slot);
  const isAgreed = await ask({
    title: "Forget this entry?",
    text: "This erases it and all its versions, earlier and later. Only retiring can be undone.",
    action: "Forget for good",
    isGrave: true,
  });
  if (!isAgreed) return;
  await change(slot, async (place) => {
    const { left } = await place.call("DELETE", `entries/${id}`);
    discardEdit(slot, place);
    const said = "Forgotten. This other entry still answers its question.";
    return left.length ? { entry: left.at(-1), said, showsHistory: false } : { isGone: true };
  });
}
