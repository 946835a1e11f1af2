// An entry as it is shown anywhere: in the list, in a history, or under an answer.

import { fileName } from "../state/documents.js";
import { Content } from "./content.js";
import { Facts, Tag } from "./controls.js";
import { html } from "./html.js";
import { when } from "./words.js";

const ORIGINS = {
  attempt: "checked by the verifier",
  rationalized: "written to fit a known answer",
  reference: "a known answer",
  imported: "imported",
};

function origin({ kind, origin, model, metadata }) {
  if (metadata.edits) return "edited";
  if (kind === "passage") return "passage";
  return ORIGINS[origin] ?? (model ? "an approved reply" : "a correction");
}

export const headline = ({ question, title, heading, source }) =>
  question ?? ([title, heading].filter(Boolean).join(" › ") || fileName(source) || "A passage");

export const placeOf = ({ source, page }) =>
  [fileName(source), page && `page ${page}`].filter(Boolean).join(", ");

export function Headline({ entry, level, children }) {
  const earlier = (entry.context ?? []).filter(({ role }) => role === "user");
  return html`
    ${earlier.map(({ content }) => html`<p class="quiet">After: <bdi>${content}</bdi></p>`)}
    <div class="headline">
      <${`h${level}`} dir="auto">${headline(entry)}<//>
      ${children}
      ${entry.status === "retired" && html`<${Tag}>Retired<//>`}
      ${
        entry.status === "active" &&
        entry.doubt &&
        html`<${Tag} tone="warn">In doubt<//>`
      }
      ${entry.owner && html`<${Tag} tone="info">Owner: <bdi>${entry.owner}</bdi><//>`}
    </div>
  `;
}

export const EntryContent = ({ entry, children }) => html`
  <${Content} text=${entry.rationale ?? entry.text} steps=${entry.steps} children=${children} />
`;

export function Provenance({ entry }) {
  const { helped, hurt, created, id } = entry;
  const record = helped + hurt > 0 && `used in ${helped} right and ${hurt} wrong replies`;
  return html`
    <${Facts} items=${[origin(entry), placeOf(entry), when(created), record, `id ${id}`]} />
  `;
}

export const Entry = ({ entry, level, children }) => html`
  <div class="inset">
    <${Headline} entry=${entry} level=${level} />
    <${EntryContent} entry=${entry} />
    <${Provenance} entry=${entry} />
    ${children}
  </div>
`;
