// Templates. A value that is put in one only ever becomes text, never markup.
// htm drops a line break beside a tag or a value, so "a ${b}" must stay on one line.

import htm from "../vendor/htm.js";
import { h } from "../vendor/preact.js";

export const html = htm.bind(h);

/** Only a person's own action moves the focus, and never the server's answer. */
export function focus(id, { scrolls = true } = {}) {
  const node = document.getElementById(id);
  node?.focus({ preventScroll: true });
  node?.setSelectionRange?.(node.value.length, node.value.length);
  if (scrolls) node?.scrollIntoView({ block: "nearest" });
}
