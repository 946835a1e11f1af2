// The two ways to fill an empty memory that need no application.

import { here } from "./place.js";
import { countWaiting, readSession } from "./session.js";

async function begin(key, path, options) {
  const place = here();
  if (place.known.get(key, "loading")) return;
  place.known.set([key], {});
  await place.load(key, async () => ({ report: await place.call("POST", path, options) }));
  await Promise.all([readSession(), countWaiting(place)]);
}

export const importFile = (file) =>
  begin("import", "import", { query: { name: file.name }, body: file });

export const draftQuestions = () => begin("drafts", "drafts");
