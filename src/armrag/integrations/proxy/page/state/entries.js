// The list of entries, and their histories. A row of the list is a `slot`, which keeps its place
// when an edit gives its entry another id.

import { here } from "./place.js";

const USUAL = { q: "", kind: "", status: "active" };

export const entrySearch = (place = here()) => ({ ...USUAL, ...place.typed.get("search") });

/** The latest that is known. After a reload, that may be only what a draft kept. */
export const entryIn = (place, slot) =>
  place.known.get("slots", slot, "entry") ?? place.typed.get("edits", slot, "entry");

function load(place, search, slots, cursor) {
  const before = place.known.get("slots");
  return place.load("entries", async () => {
    const query = { ...search, kind: search.kind || undefined, cursor };
    const { items, similar = [], ...counts } = await place.call("GET", "entries", { query });
    const now = place.known.get("slots");
    // One that was changed here meanwhile is newer than the list.
    const isSettled = ({ id }) => now?.[id] === before?.[id] && !now?.[id]?.sending;
    const fresh = [...items, ...similar].filter(isSettled).map((entry) => [entry.id, { entry }]);
    place.known.merge(["slots"], Object.fromEntries(fresh));
    const shown = new Set(slots.flatMap((slot) => [slot, entryIn(place, slot).id]));
    const ids = (entries) => entries.map(({ id }) => id).filter((id) => !shown.has(id));
    return { ...counts, search, slots: [...slots, ...ids(items)], similar: ids(similar) };
  });
}

/** Entries with a draft come first, so that no draft is out of reach. */
export function loadEntries(changes = {}) {
  const place = here();
  place.typed.merge(["search"], changes);
  const slots = Object.keys(place.typed.get("edits") ?? {});
  place.known.set(["entries"], { slots });
  return load(place, entrySearch(place), slots);
}

export function loadMoreEntries() {
  const place = here();
  const { search, slots, rest, loading } = place.known.get("entries");
  return loading || load(place, search, slots, rest);
}

export async function loadHistory(slot, place = here()) {
  const history = await place.call("GET", `entries/${entryIn(place, slot).id}/history`);
  place.known.merge(["slots", slot], { history });
  return history;
}

export async function toggleHistory(slot) {
  const place = here();
  const showsHistory = !place.known.get("slots", slot, "showsHistory");
  place.known.merge(["slots", slot], { showsHistory, history: null });
  if (!showsHistory) return;
  await loadHistory(slot, place).catch((error) => {
    place.known.merge(["slots", slot], { showsHistory: false, error: error.message });
  });
}
