// Calls to the server, with this tab's token and collection.

import { button, el, fill, quiet } from "./dom.js";

export const session = {
  token: sessionStorage.getItem("token") ?? "",
  collection: sessionStorage.getItem("collection") ?? "",
};

export async function call(method, path, body) {
  const headers = {
    "Armrag-Token": /^[!-~]*$/.test(session.token) ? session.token : "?",
    "Armrag-Collection": encodeURIComponent(session.collection),
  };
  const sent = body instanceof Blob ? body : JSON.stringify(body);
  const response = await fetch(path, { method, headers, body: sent }).catch(() => {
    throw new Error("The server cannot be reached. Check that armrag serve is running.");
  });
  const reply = await response.json().catch(() => ({}));
  if (response.ok) return reply;
  const message = reply.error?.message ?? `The server answered ${response.status}.`;
  throw Object.assign(new Error(message), { status: response.status });
}

export async function list(place, path, card, nothing) {
  const seen = new Set();
  const shown = el("div");
  fill(place, shown);

  async function load() {
    // Cards that have been dealt with have left the server's list.
    const offset = shown.querySelectorAll("article:not([data-done])").length;
    const { items, more } = await call("GET", `${path}&offset=${offset}`);
    const cards = items.filter(({ id }) => !seen.has(id) && seen.add(id)).map(card);
    shown.append(...(seen.size ? cards : [quiet(nothing)]));
    if (more) shown.append(next);
    else next.remove();
    return cards;
  }

  const next = button("Show more", async () => (await load())[0]?.querySelector("button").focus());
  await load();
}
