// A line that is seen from anywhere on the page, for a while.

import { set } from "./store.js";

const SHOWN_MILLISECONDS = 15_000;
let timer;

/** With no text, it is taken away. */
export function notify(text) {
  clearTimeout(timer);
  if (text) timer = setTimeout(() => notify(), SHOWN_MILLISECONDS);
  set(["notice"], text);
}
