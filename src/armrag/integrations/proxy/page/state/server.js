// Calls to the server. Each names its collection, so that none depends on where the page now is.

import { get, merge } from "./store.js";

export const [SIGNED_OUT, CONFLICT] = [401, 409];
const UNREACHABLE = "The server cannot be reached. Check that armrag serve is running.";
let changesUnderWay = 0;

const failure = (message, status) => Object.assign(new Error(message), { status });

async function send(collection, method, path, { query = {}, body, signal }) {
  const token = get("token");
  const headers = {
    "Armrag-Token": /^[!-~]*$/.test(token) ? token : "?",
    "Armrag-Collection": encodeURIComponent(collection),
  };
  const given = Object.entries(query).filter(([, value]) => value !== undefined);
  const address = `api/${path}?${new URLSearchParams(given)}`;
  const sent = body instanceof Blob ? body : JSON.stringify(body);
  const response = await fetch(address, { method, headers, body: sent, signal }).catch(() => {
    throw failure(UNREACHABLE);
  });
  if (response.ok) return response;
  if (response.status === SIGNED_OUT && token === get("token")) {
    const hasWorked = Boolean(get("session")) && !get("signIn");
    const stale = "Your token no longer works. Sign in again: what you typed is kept.";
    const unknown = token && "The server does not know that token.";
    if (!get("signIn") || get("signIn", "isBusy")) {
      merge([], { signIn: { problem: hasWorked ? stale : unknown } });
    }
    throw failure("You were signed out, so that was not done. Try again.", SIGNED_OUT);
  }
  const { error } = await response.json().catch(() => ({}));
  throw failure(error?.message ?? `The server answered ${response.status}.`, response.status);
}

/** The server's JSON. An error has the server's message, and its `status`. */
export async function call(collection, method, path, options = {}) {
  const isChange = method !== "GET" && !options.isReading;
  changesUnderWay += isChange;
  try {
    return await (await send(collection, method, path, options)).json();
  } finally {
    changesUnderWay -= isChange;
  }
}

/** Each line of JSON that the server writes, as it comes. */
export async function* stream(collection, path, options) {
  const response = await send(collection, "POST", path, options);
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let unfinished = ""; ;) {
    const { value, done } = await reader.read().catch(() => ({ done: true }));
    if (done) throw failure("The connection to the server broke off. Ask again.");
    const lines = (unfinished + value).split("\n");
    unfinished = lines.pop();
    yield* lines.map((line) => JSON.parse(line));
  }
}

addEventListener("beforeunload", (event) => changesUnderWay && event.preventDefault());
