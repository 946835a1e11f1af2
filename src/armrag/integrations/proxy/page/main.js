// Signing in, choosing a collection, and moving between the sections.

import { call, session } from "./api.js";
import * as ask from "./ask.js";
import * as documents from "./documents.js";
import { attempt, counted, el, fill, onSubmit } from "./dom.js";
import * as entries from "./entries.js";
import * as progress from "./progress.js";
import * as review from "./review.js";

const SECTIONS = { ask, review, entries, documents, progress };
const find = (selector) => document.querySelector(selector);
const parts = (name) => [find(`#${name} .results`), find(`#${name} form`)];

function reveal(name) {
  for (const section of document.querySelectorAll("section")) section.hidden = section.id !== name;
  for (const link of document.querySelectorAll("nav a")) {
    link.hidden = link.classList.contains("teaching") && !session.can_teach;
    link.ariaCurrent = link.hash === `#${name}` ? "page" : null;
  }
  find("nav").hidden = find("#collection-label").hidden = name === "sign-in";
}

async function open() {
  try {
    Object.assign(session, await call("GET", "api/session"));
  } catch (error) {
    if (error.status !== 401) throw error;
    reveal("sign-in");
    find("#sign-in input").focus();
    if (session.token) throw new Error("The server does not know that token.");
    return;
  }
  const options = session.collections.map((name) => el("option", { value: name }, name));
  fill(find("#collection"), options).value = session.collection;
  fill(find("#keep-days"), counted(session.keep_days, "day"));
  find("#model-label").hidden = Boolean(session.model);
  find("option[value=token]").hidden = !session.model?.startsWith("local:");
  const wanted = location.hash.slice(1);
  const name = session.can_teach && Object.hasOwn(SECTIONS, wanted) ? wanted : "ask";
  reveal(name);
  scrollTo(0, 0);
  await SECTIONS[name].show?.(...parts(name));
}

for (const [name, section] of Object.entries(SECTIONS)) section.setUp?.(...parts(name));
onSubmit(find("#sign-in form"), ({ token }) => {
  sessionStorage.setItem("token", (session.token = token.value.trim()));
  sessionStorage.setItem("collection", (session.collection = ""));
  return open();
});
find("#collection").addEventListener("change", ({ target }) => {
  sessionStorage.setItem("collection", (session.collection = target.value));
  for (const name of Object.keys(SECTIONS)) fill(parts(name)[0]);
  attempt(open);
});
find("nav").addEventListener("click", ({ target }) => target.hash === location.hash && attempt(open));
addEventListener("hashchange", () => attempt(open));
attempt(open);
