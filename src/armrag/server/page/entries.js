// Search, edit, restore and forget entries.

import { call, list } from "./api.js";
import { button, editor, el, fill, onSubmit, quiet, swap } from "./dom.js";

export function described(entry, heading, prefix = "") {
  const { kind, question, title, rationale, text, source, page, helped, hurt } = entry;
  const file = source.split(/[/\\]/).pop();
  return [
    ...(entry.context ?? []).filter(({ role }) => role === "user").map(({ content }) => quiet(`After: ${content}`)),
    el(heading, {}, prefix + (question ?? [title, entry.heading].filter(Boolean).join(" > "))),
    el("pre", {}, rationale ?? text),
    quiet(
      kind === "passage" ? kind : entry.origin,
      entry.status === "retired" && "retired",
      entry.group !== rationale && entry.group,
      file,
      page && `page ${page}`,
      `helped ${helped}, hurt ${hurt}`,
      `id ${entry.id}`,
    ),
  ];
}

function card(entry) {
  const node = el("article");
  const path = () => `api/entries/${entry.id}`;
  const back = () => swap(node, view());

  function done(words) {
    node.dataset.done = "";
    swap(node, el("p", { role: "status" }, words));
  }

  async function save(...texts) {
    const [text, question] = texts.reverse();
    entry = await call("PUT", path(), { text, question });
    back();
  }

  function edit() {
    const { question, rationale, text } = entry;
    const fields = question === undefined ? { Text: text } : { Question: question, Reply: rationale };
    swap(node, editor(fields, save, back), quiet("The old version is retired, and can be restored."));
  }

  function forget() {
    const erase = () => call("DELETE", path()).then(() => done("Forgotten."));
    swap(
      node,
      described(entry, "h3"),
      el("p", { class: "bad" }, "Erase this entry for good?"),
      el("div", { class: "row" }, button("Keep it", back), button("Erase", erase)),
    );
  }

  const restore = () => call("POST", `${path()}/restore`).then(() => done("Restored."));
  const view = () => [
    ...described(entry, "h3"),
    el(
      "div",
      { class: "row" },
      entry.status === "retired" ? button("Restore", restore) : button("Edit", edit),
      button("Forget", forget),
    ),
  ];
  return fill(node, view());
}

export function show(place, form) {
  const { q, show: shown } = form.elements;
  q.disabled = shown.value === "status=retired";
  return list(place, `api/entries?q=${encodeURIComponent(q.value)}&${shown.value}`, card, "No entries.");
}

export function setUp(place, form) {
  onSubmit(form, () => show(place, form));
  form.elements.show.addEventListener("change", () => form.requestSubmit());
}
