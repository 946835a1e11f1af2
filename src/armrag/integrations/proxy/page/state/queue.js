// The list of replies on the Review screen.

import { here } from "./place.js";

export const queueOrder = (place = here()) => place.known.get("queue", "order") ?? "instructive";

/** The latest that is known of a reply. After a reload, that may be only what its draft kept. */
export const replyOf = (place, id) =>
  place.known.get("replies", id) ?? place.typed.get("corrections", id, "reply");

function load(place, ids) {
  const [order, before] = [queueOrder(place), place.known.get("replies")];
  return place.load("queue", async () => {
    const options = { body: { order, but: ids }, isReading: true };
    const { items, more, waiting } = await place.call("POST", "waiting", options);
    const now = place.known.get("replies");
    // One that was judged here meanwhile is newer than the list, and than its count.
    const fresh = items.filter(({ id }) => now?.[id] === before?.[id]);
    const replies = { ...now, ...Object.fromEntries(fresh.map((reply) => [reply.id, reply])) };
    place.known.merge([], now === before ? { replies, waiting } : { replies });
    const all = [...ids, ...items.map(({ id }) => id)];
    return { ids: all, more, ...(place.known.get("queue", "current") ? {} : { current: all[0] }) };
  });
}

/** Replies with a draft come first, so that no draft is out of reach. */
export function loadQueue(order) {
  const place = here();
  const ids = Object.keys(place.typed.get("corrections") ?? {});
  place.known.set(["queue"], { order: order ?? queueOrder(place), ids, judged: [] });
  return load(place, ids);
}

export function loadMore(place = here()) {
  const { ids, loading } = place.known.get("queue");
  return loading || load(place, ids);
}
