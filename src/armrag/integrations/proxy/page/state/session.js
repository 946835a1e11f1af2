// Signing in and out, and choosing, creating and erasing collections.

import { ask } from "./dialog.js";
import { notify } from "./notice.js";
import { here } from "./place.js";
import { call, SIGNED_OUT } from "./server.js";
import { get, merge, set } from "./store.js";

/** Learn what this token may do here. Resolves to whether the server said. */
export async function readSession() {
  const [token, collection] = [get("token"), get("collection")];
  const isCurrent = () => token === get("token") && collection === get("collection");
  try {
    const session = await call(collection, "GET", "session");
    if (!isCurrent()) return false;
    const rights = JSON.stringify([session.owner, session.can_teach]);
    if (![rights, ""].includes(get("rights"))) return beginAnew(token);
    merge([], { session, rights, collection: session.collection, signIn: null, down: "" });
    return true;
  } catch (error) {
    if (!isCurrent() || error.status === SIGNED_OUT) return false;
    if (error.status === 403 && collection) {
      set(["collection"], ""); // the token is for another
      return readSession();
    }
    merge([], { down: error.message, signIn: null });
    return false;
  }
}

export async function countWaiting(place = here()) {
  const counted = await place.call("GET", "waiting/count").catch(() => ({}));
  place.known.merge([], counted);
}

export function signIn(token) {
  merge([], { token: token.trim(), signIn: { isBusy: true }, known: {} });
}

export const hasDrafts = () =>
  Object.values(get("typed")).some(
    (own) => Object.keys({ ...own.corrections, ...own.edits, ...own.reasons }).length,
  );

/** Leave nothing for the next person. Only a reload also ends what is still on its way. */
export function beginAnew(token = "") {
  const nothing = { rights: "", collection: "", session: null, typed: {}, known: {}, uploads: {} };
  merge([], { ...nothing, token, signIn: null });
  location.reload();
  return false;
}

export async function signOut() {
  const text = "You have drafts that are not saved. Signing out discards them.";
  if (!hasDrafts() || (await ask({ title: "Sign out?", text, action: "Discard and sign out" })))
    beginAnew();
}

export function chooseCollection(name) {
  merge([], { collection: name, notice: "" });
}

/** Resolves to whether it was made. */
export async function createCollection() {
  const text = "A collection is one task's own part of the memory, with its own entries.";
  const name = await ask({ title: "New collection", text, field: "Name", action: "Create" });
  if (!name) return false;
  return reported(async () => {
    await call(name.trim(), "POST", "collection");
    chooseCollection(name.trim());
  });
}

/** Resolves to whether it was erased. */
export async function eraseCollection() {
  const { name, call: callThere } = here();
  const typed = await ask({
    title: `Erase “${name}”?`,
    text: "This erases its entries, documents, replies and settings, whoever's they are, for good.",
    field: "To confirm, type its name",
    mustBe: name,
    action: "Erase the collection",
    isGrave: true,
  });
  if (!typed) return false;
  return reported(async () => {
    await callThere("DELETE", "collection", { query: { name: typed } });
    for (const part of ["typed", "known"]) set([part, name]);
    if (get("collection") === name) chooseCollection("");
    notify(`The collection “${name}” is erased.`);
  });
}

async function reported(work) {
  try {
    await work();
    return true;
  } catch (error) {
    notify(error.message);
    return false;
  }
}
