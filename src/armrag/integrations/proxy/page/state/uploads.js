// Send files one after another, each to the collection in which it was chosen.

import { fileName, loadDocuments } from "./documents.js";
import { notify } from "./notice.js";
import { here } from "./place.js";
import { CONFLICT } from "./server.js";
import { get, merge, set } from "./store.js";

let [latest, count] = [Promise.resolve(), 0];

const suffix = (name) => name.toLowerCase().match(/\.[^.]*$/)?.[0] ?? "";

/** `uploads[key].status` is waiting, reading, done, taken (by another file) or failed. */
function enqueue(key, place, file, { name, owner, version }) {
  set(["uploads", key], { key, place, file, name, owner, status: "waiting" });
  const say = (fields) => get("uploads", key) && merge(["uploads", key], fields);
  latest = latest.then(async () => {
    if (!get("uploads", key)) return; // the person has signed out
    say({ status: "reading" });
    try {
      const options = { query: { name, owner, version }, body: file };
      const report = await place.call("POST", "documents", options);
      say({ status: "done", report, isNew: !version, isSame: report.version === version });
    } catch (error) {
      const isTaken = error.status === CONFLICT && !version;
      const asking = isTaken && place.call("GET", "documents/version", { query: { name } });
      const taken = asking && (await asking.catch(() => null));
      say(taken ? { status: "taken", ...taken } : { status: "failed", error: error.message });
    }
    loadDocuments(place);
  });
}

/** None replaces a file that is there, until the person says so. */
export function addFiles(files) {
  const place = here();
  for (const file of files) enqueue(++count, place, file, { name: file.name, version: "" });
}

export function replaceTaken({ key, place, file, name, version }) {
  enqueue(key, place, file, { name, version });
}

export function replaceDocument({ source, owner, version }, file) {
  const name = fileName(source);
  if (suffix(file.name) === suffix(name)) enqueue(++count, here(), file, { name, owner, version });
  else notify(`${file.name} is another kind of file. Add it, and then remove ${name}.`);
}

export const dismissUpload = (key) => set(["uploads", key]);
