// Look through the entries, and search them.

import { Button, Empty, Form, Line, Loading, Segments, Select, Title } from "../parts/controls.js";
import { focus, html } from "../parts/html.js";
import { counted } from "../parts/words.js";
import { entrySearch, loadEntries, loadMoreEntries } from "../state/entries.js";
import { here } from "../state/place.js";
import { EntryCard } from "./entry-card.js";

const SHELVES = { active: "In use", doubted: "In doubt", retired: "Retired" };
const KINDS = { "": "all", rationale: "solved questions", passage: "passages" };
const NONE = {
  active: html`
    <p>
      Approve a reply under <a href="#review">Review</a>, or <a href="#start">import a file</a>.
    </p>
  `,
  doubted: html`
    <p>An entry comes here when verdicts go against it. It stays in use until you decide.</p>
  `,
  retired: html`<p>A retired entry is no longer used, and can be restored.</p>`,
};

const cards = (slots) => html`
  <div class="cards">
    ${slots.map((slot) => html`<${EntryCard} key=${slot} slot=${slot} />`)}
  </div>
`;

function Found({ search: { q, status }, total, retired }) {
  const [one, many] = q.trim() ? ["entry matches", "entries match"] : ["entry", "entries"];
  return html`
    <div class="actions">
      <p class="quiet" role="status">${counted(total, one, many)}</p>
      ${
        retired > 0 &&
        status === "active" &&
        html`
          <${Button} kind="plain" onPress=${() => loadEntries({ status: "retired" })}>
            Show ${counted(retired, "retired match", "retired matches")}
          <//>
        `
      }
    </div>
  `;
}

const Nothing = ({ search: { q, status }, similar }) =>
  q.trim()
    ? html`
        <${Empty} title="No match">
          <p>No entry here holds all of “<bdi>${q}</bdi>”.</p>
          ${similar.length > 0 && html`<p>These are nearest in meaning.</p>`}
        <//>
        ${cards(similar)}
      `
    : html`<${Empty} title="No entries">${NONE[status]}<//>`;

export function Entries() {
  const { known, typed } = here();
  const [{ q, kind, status }, list] = [entrySearch(), known.get("entries")];
  const { slots = [], search, total, rest, loading, error } = list ?? {};
  function showMore() {
    focus(`entry-${slots.at(-1)}`, { scrolls: false });
    loadMoreEntries();
  }
  return html`
    <${Title}
      name="Entries"
      about="What the memory holds: solved questions, and passages of documents."
    >
      <${Segments}
        label="Status"
        value=${status}
        options=${SHELVES}
        onValue=${(own) => loadEntries({ status: own })}
      />
    <//>
    <${Form} class="actions" role="search" onSubmit=${loadEntries}>
      <${Line}
        label="Search"
        type="search"
        placeholder="Words of a question or a reply, an owner or an id"
        value=${q}
        onValue=${(text) => typed.set(["search", "q"], text)}
      />
      <${Select}
        label="Kind"
        value=${kind}
        options=${KINDS}
        onValue=${(own) => loadEntries({ kind: own })}
      />
      <${Button} type="submit" kind="primary">Search<//>
    <//>
    ${search && html`<${Found} ...${list} />`}
    ${cards(slots)}
    ${total === 0 && html`<${Nothing} ...${list} />`}
    <${Loading} of=${list} retry=${loadEntries} />
    ${
      rest &&
      !loading &&
      !error &&
      html`<${Button} kind="wide" onPress=${showMore}>Show more<//>`
    }
  `;
}
