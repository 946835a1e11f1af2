// Add files as passages.

import { call } from "./api.js";
import { counted, el, fill, onSubmit } from "./dom.js";

async function add(file, line) {
  try {
    const path = `api/documents?name=${encodeURIComponent(file.name)}`;
    const { passages, unchanged, unread } = await call("POST", path, file);
    const done = unchanged ? "unchanged" : counted(passages, "new passage");
    fill(line, `${file.name}: ${done}. `, el("span", { class: "bad" }, unread.join(" ")));
  } catch (error) {
    fill(line, el("span", { class: "bad" }, `${file.name} is not added. ${error.message}`));
  }
}

export function setUp(place, form) {
  onSubmit(form, async ({ files }) => {
    for (const file of [...files.files]) {
      await add(file, place.appendChild(el("p", {}, `Reading ${file.name}…`)));
    }
    form.reset();
  });
}
