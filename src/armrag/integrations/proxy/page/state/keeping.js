// Keep this tab's token, collection and typing through a reload. None of it outlasts the tab.

import { notify } from "./notice.js";
import { get, merge, watch } from "./store.js";

const KEPT = { token: "", rights: "", collection: "", typed: {} };
const saved = {};

function save() {
  for (const name of Object.keys(KEPT).filter((name) => get(name) !== saved[name])) {
    saved[name] = get(name);
    try {
      sessionStorage.setItem(`armrag:${name}`, JSON.stringify(saved[name]));
    } catch {
      notify("The browser has no room for your drafts. Save them before you reload.");
    }
  }
}

export function keepTyping() {
  for (const [name, empty] of Object.entries(KEPT)) {
    saved[name] = JSON.parse(sessionStorage.getItem(`armrag:${name}`)) ?? empty;
  }
  merge([], saved);
  watch(save);
}
