// Approve, correct or reject replies.

import { call, list } from "./api.js";
import { button, editor, el, fill, quiet, swap, turns } from "./dom.js";

const ARMS = { holdout: "answered without the memory", agent: "offered by an agent", draft: "a draft", log: "from a log" };

export function judging(id, reply) {
  const place = el("div");

  async function send(verdict) {
    const { correct, entry, note } = await call("POST", "v1/feedback", { id, ...verdict });
    const done = correct ? "Approved" : verdict.correction ? "Corrected" : "Rejected";
    const kept = "The earlier correction is still a hint. To remove it, go to Entries.";
    const outcome = done === "Rejected" ? kept : "It is now a hint.";
    const words = `${done}. ${note || (entry ? outcome : "")}`;
    place.closest("article").dataset.done = "";
    swap(
      place,
      verdict.correction && el("pre", {}, verdict.correction),
      el("p", { class: done === "Rejected" ? "bad" : "good", role: "status" }, words),
      button("Change", () => swap(place, choices())),
    );
  }

  function correct() {
    const cancel = () => swap(place, choices());
    swap(place, editor({ "The right reply": reply }, (correction) => send({ correction }), cancel));
  }

  const choices = () =>
    el(
      "div",
      { class: "row" },
      button("Approve", () => send({ correct: true }), { class: "primary" }),
      button("Correct", correct),
      button("Reject", () => send({ correct: false })),
    );
  return fill(place, choices());
}

function card({ id, question, context, reply, created, model, arm, flaw, hints, owner }) {
  const when = new Date(created).toLocaleString();
  return el(
    "article",
    {},
    turns("Earlier turns", context),
    el("h3", {}, question || "(no text)"),
    el("pre", {}, reply || "(no text)"),
    quiet(when, owner && `owner ${owner}`, model, ARMS[arm] ?? `entries shown: ${hints.length}`, flaw),
    judging(id, reply),
  );
}

export const show = (place) => list(place, "api/waiting?", card, "Nothing is waiting.");
