// Building the page. Text only ever becomes a text node, never markup.

const SHAPES = new Set(["svg", "g", "path", "circle", "text"]);

export function el(name, attributes = {}, ...children) {
  const node = SHAPES.has(name)
    ? document.createElementNS("http://www.w3.org/2000/svg", name)
    : document.createElement(name);
  for (const [key, value] of Object.entries(attributes)) node.setAttribute(key, value);
  return fill(node, ...children);
}

export function fill(node, ...children) {
  node.replaceChildren(...children.flat(2).filter(Boolean));
  return node;
}

export const quiet = (...parts) => el("p", { class: "quiet" }, parts.filter(Boolean).join(" · "));

export const counted = (n, noun) => `${n.toLocaleString("en")} ${noun}${n === 1 ? "" : "s"}`;

export async function attempt(work, control) {
  if (control?.hasAttribute("aria-disabled")) return;
  const notice = document.querySelector("#notice");
  notice.textContent = "";
  control?.setAttribute("aria-disabled", "true"); // a disabled button would lose the focus
  try {
    await work();
  } catch (error) {
    notice.textContent = error.message;
  } finally {
    control?.removeAttribute("aria-disabled");
  }
}

export function button(label, work, attributes = {}) {
  const node = el("button", { type: "button", ...attributes }, label);
  node.addEventListener("click", () => attempt(work, node));
  return node;
}

export function onSubmit(form, work) {
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    attempt(() => work(form.elements), form.querySelector(".primary"));
  });
  form.addEventListener("keydown", (event) => {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) form.requestSubmit();
  });
  return form;
}

export function swap(place, ...children) {
  // The control that was used goes away, so the keyboard's place is kept.
  fill(place, ...children);
  const next = place.querySelector("textarea, button") ?? place;
  if (next === place) place.tabIndex = -1;
  next.focus();
}

export function editor(fields, save, cancel) {
  const areas = Object.entries(fields).map(([label, text]) => {
    const rows = Math.min(14, text.split("\n").length + 2);
    return el("label", {}, label, el("textarea", { rows, required: "" }, text));
  });
  const buttons = [el("button", { class: "primary" }, "Save"), button("Cancel", cancel)];
  const form = el("form", {}, areas, el("div", { class: "row" }, buttons));
  form.addEventListener("keydown", (event) => event.key === "Escape" && cancel());
  return onSubmit(form, () => save(...areas.map((area) => area.lastChild.value)));
}

export function table(label, header, rows) {
  const line = (tag, cells) => el("tr", {}, cells.map((cell) => el(tag, {}, String(cell))));
  const body = el("table", {}, line("th", header), rows.map((row) => line("td", row)));
  return el("div", { class: "wide", role: "region", "aria-label": label, tabindex: 0 }, body);
}

export function turns(title, messages) {
  const shown = messages.map(({ role, content }) => [quiet(role), el("pre", {}, content)]);
  return messages.length > 0 && el("details", {}, el("summary", {}, title), shown);
}
