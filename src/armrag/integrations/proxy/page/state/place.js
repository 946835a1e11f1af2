// One collection's part of the state. An action takes it once, at its start, so that whatever the
// action sends or learns later goes to that collection, even if the page has moved to another.

import { call, stream } from "./server.js";
import { get, within } from "./store.js";

export function here() {
  const name = get("collection");
  const known = within("known", name);

  /** Fill `known[key]` with some fields. Of overlapping loads, only the last to start counts. */
  async function load(key, fetchFields) {
    const loading = Symbol(key);
    known.merge([key], { loading, error: "" });
    const fields = await fetchFields().catch((error) => ({ error: error.message }));
    if (known.get(key, "loading") === loading) known.merge([key], { ...fields, loading: null });
  }

  return {
    name,
    known,
    load,
    typed: within("typed", name),
    call: (...request) => call(name, ...request),
    stream: (...request) => stream(name, ...request),
  };
}
