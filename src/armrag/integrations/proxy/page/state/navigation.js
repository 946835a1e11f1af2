// Open the screen that the address names, and load what it shows.

import { loadDocuments } from "./documents.js";
import { loadEntries } from "./entries.js";
import { loadProgress } from "./progress.js";
import { loadQueue } from "./queue.js";
import { countWaiting, readSession } from "./session.js";
import { get, set } from "./store.js";

const LOADERS = {
  ask: null,
  review: loadQueue,
  entries: loadEntries,
  documents: loadDocuments,
  progress: loadProgress,
  start: readSession,
};
const RECOUNT_MILLISECONDS = 20_000;

/** The screens that this token may open. */
export function screens() {
  const { can_teach, is_reviewer } = get("session");
  if (!can_teach) return ["ask"];
  return Object.keys(LOADERS).filter((name) => is_reviewer || name !== "progress");
}

function wanted() {
  const name = location.hash.slice(1);
  return screens().includes(name) ? name : get("session", "is_empty") ? "start" : "ask";
}

async function show() {
  if (!get("session") || get("signIn")) return;
  const screen = wanted();
  const loaded = LOADERS[screen]?.();
  set(["screen"], screen);
  document.title = `${screen[0].toUpperCase()}${screen.slice(1)} · armrag`;
  scrollTo(0, 0);
  await loaded;
  if (screen !== "review") recount();
}

function recount() {
  if (get("session", "can_teach") && !get("signIn") && !document.hidden) countWaiting();
}

/** Begin again from the session, as is needed with another token or collection. */
export async function reopen() {
  if (await readSession()) await show();
}

export function followAddress() {
  addEventListener("hashchange", show);
  addEventListener("visibilitychange", recount);
  setInterval(recount, RECOUNT_MILLISECONDS);
  reopen();
}
