// The list of documents, and removing one.

import { ask } from "./dialog.js";
import { notify } from "./notice.js";
import { here } from "./place.js";

export const fileName = (source) =>
  source
    .replace(/^upload:/, "")
    .split(/[/\\]/)
    .pop();

function load(place, q, shown) {
  const query = { q, after: shown.at(-1)?.source, after_owner: shown.at(-1)?.owner };
  return place.load("documents", async () => {
    const { items, ...rest } = await place.call("GET", "documents", { query });
    return { ...rest, q, items: [...shown, ...items] };
  });
}

export const loadDocuments = (place = here()) =>
  load(place, place.typed.get("fileSearch") ?? "", []);

export function loadMoreDocuments() {
  const place = here();
  const { q, items, loading } = place.known.get("documents");
  return loading || load(place, q, items);
}

export async function removeDocument({ source, owner, version }) {
  const place = here();
  const isAgreed = await ask({
    title: `Remove ${fileName(source)}?`,
    text: "This erases its passages, and the solved questions that drew on them, for good.",
    action: "Remove for good",
    isGrave: true,
  });
  if (!isAgreed) return;
  const notice = await place
    .call("DELETE", "documents", { query: { source, owner, version } })
    .then(
      () => `${fileName(source)} is removed.`,
      (error) => error.message,
    );
  notify(notice);
  await loadDocuments(place);
}
