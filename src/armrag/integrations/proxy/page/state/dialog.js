// A question that must be answered before anything else is done.

import { get, set } from "./store.js";

/**
 * Ask, and resolve to null if the person declines. With a `field` it resolves to what they typed
 * there, which must be `mustBe` if that is given.
 */
export function ask({ title, text, action, isGrave = false, field, mustBe }) {
  get("dialog")?.resolve(null);
  return new Promise((resolve) => {
    set(["dialog"], { title, text, action, isGrave, field, mustBe, value: "", resolve });
  });
}

export function answer(isAgreed) {
  const dialog = get("dialog");
  set(["dialog"]);
  dialog?.resolve(isAgreed ? dialog.value || true : null);
}
