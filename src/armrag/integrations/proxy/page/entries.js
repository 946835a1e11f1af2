// Search, edit, restore and forget entries.

import { call, list } from "./api.js";
import { button, editor, el, fill, onSubmit, quiet, swap } from "./dom.js";

export function described(entry, heading, prefix = "") {
  const { kind, question, title, rationale, text, source, page, helped, hurt, owner, doubt } = entry;
  if (text === undefined) return [el(heading, {}, `${prefix}A solution that this token may not read`)];
  const file = source.split(/[/\\]/).pop();
  return [
    ...(entry.context ?? []).filter(({ role }) => role === "user").map(({ content }) => quiet(`After: ${content}`)),
    el(heading, {}, prefix + (question ?? [title, entry.heading].filter(Boolean).join(" > "))),
    el("pre", {}, rationale ?? text),
    doubt && el("p", { class: "bad" }, doubt),
    quiet(
      owner && `owner ${owner}`,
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
    const [question, text, answer] = entry.kind === "passage" ? [undefined, ...texts] : texts;
    entry = await call("PUT", path(), { text, question, answer: answer === entry.answer ? undefined : answer });
    back();
  }

  function edit() {
    const { kind, question, rationale, text, answer } = entry;
    const checked = typeof answer === "string" && answer ? { "Answer to check it against": answer } : {};
    const fields = kind === "passage" ? { Text: text } : { Question: question, Reply: rationale, ...checked };
    swap(node, editor(fields, save, back), quiet("The old version is retired, and can be restored."));
  }

  async function share() {
    entry = await call("POST", `${path()}/share`);
    back();
  }

  function forget() {
    const erase = () => call("DELETE", path()).then(() => done("Forgotten."));
    swap(
      node,
      described(entry, "h3"),
      el("p", { class: "bad" }, "Erase this entry and all its versions for good?"),
      el("div", { class: "row" }, button("Keep it", back), button("Erase", erase)),
    );
  }

  const restore = () => call("POST", `${path()}/restore`).then(() => done("Restored."));
  const keep = () => call("POST", `${path()}/restore`).then(() => done("Kept."));
  const view = () => [
    ...described(entry, "h3"),
    el(
      "div",
      { class: "row" },
      entry.status === "retired" ? button("Restore", restore) : button("Edit", edit),
      entry.status === "active" && entry.doubt && button("Keep", keep),
      entry.status === "active" && entry.owner && entry.kind === "rationale" && button("Share", share),
      button("Forget", forget),
    ),
  ];
  return fill(node, view());
}

export function show(place, form) {
  const { q, show: shown } = form.elements;
  q.disabled = shown.value.startsWith("status=");
  return list(place, `api/entries?q=${encodeURIComponent(q.value)}&${shown.value}`, card, "No entries.");
}

export function setUp(place, form) {
  onSubmit(form, () => show(place, form));
  form.elements.show.addEventListener("change", () => form.requestSubmit());
}
