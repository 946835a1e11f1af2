// Try a reply, a correction or an edit, and keep what came of it.

import { here } from "./place.js";

/** `known.runs[key]` gets the `text`, and then its `result`, `steps` or `fault`. */
export async function run(key, text, reply, place = here()) {
  const started = { text, isRunning: true };
  place.known.set(["runs", key], started);
  const outcome = await place
    .call("POST", "run", { body: { text, reply }, isReading: true })
    .catch((error) => ({ fault: error.message }));
  if (place.known.get("runs", key) === started)
    place.known.set(["runs", key], { text, ...outcome });
}
