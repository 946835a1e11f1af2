// An answer: its stage, how sure it is, and the entries that it drew on.

import { Turns } from "../parts/content.js";
import { Facts, Tag } from "../parts/controls.js";
import { EntryContent, Headline, placeOf, Provenance } from "../parts/entry.js";
import { html } from "../parts/html.js";
import { Worked } from "../parts/rows.js";
import { cardId, Verdict } from "../parts/verdict.js";
import { counted, percent } from "../parts/words.js";

const FAIRLY_SURE = 0.8;
const STAGES = {
  reuse: ["good", "Reused, with no model"],
  model: ["info", "Written by the model"],
  repair: ["info", "Written by the model, at its second try"],
  fallback: ["info", "Written by the fallback model"],
  abstain: ["warn", "Not sure enough to answer"],
};

/** A passage's text, with some quotes marked. Their places count characters as Python does. */
function marked(text, quotes) {
  const characters = [...text];
  const between = (from, to) => characters.slice(from, to).join("");
  const ordered = quotes.toSorted((a, b) => a.start - b.start);
  const pieces = ordered.map(({ start, end }, at) => [
    between(ordered[at - 1]?.end ?? 0, start),
    html`<mark>${between(start, end)}</mark>`,
  ]);
  return [...pieces.flat(), between(ordered.at(-1).end)];
}

function Drawn({ entry, number, quotes, isCited, isWeighed }) {
  if (entry.text === undefined) {
    return html`<li class="card"><p class="quiet">An entry that this token may not read.</p></li>`;
  }
  const weight = isWeighed && (entry.posterior ?? entry.prior);
  return html`
    <li class="card">
      <${Headline} entry=${entry} level="3">
        ${isCited && html`<${Tag} tone="info">Cited as [${number}]<//>`}
        ${entry.hop && html`<${Tag}>Found in search ${entry.hop}<//>`}
        ${typeof weight === "number" && html`<${Tag}>${percent(weight)} of the weight<//>`}
      <//>
      <${EntryContent}
        entry=${entry}
        children=${quotes.length ? marked(entry.text, quotes) : undefined}
      />
      <${Provenance} entry=${entry} />
    </li>
  `;
}

function Entries({ stage, sources, quotes, citations }) {
  if (!sources.length)
    return html`<p class="quiet">No entry of the memory was near enough to use.</p>`;
  const areSolved = sources.every(({ kind }) => kind !== "passage");
  const nearest = areSolved ? "The nearest solved questions" : "The nearest entries";
  const title = { abstain: nearest, reuse: "The entries that it reused" }[stage];
  return html`
    <section>
      <h2>${title ?? "The entries that it drew on"}</h2>
      <ol class="cards">
        ${sources.map(
          (entry, at) => html`
            <${Drawn}
              entry=${entry}
              number=${at + 1}
              isCited=${citations.includes(at + 1)}
              quotes=${quotes.filter(({ number }) => number === at + 1)}
              isWeighed=${sources.length > 1 && !title}
            />
          `,
        )}
      </ol>
    </section>
  `;
}

const Sentences = ({ title, items }) =>
  items.length > 0 &&
  html`
    <p class="label">${title}</p>
    ${items.map(
      ({ text, number, from }) => html`
        <blockquote>
          <p dir="auto">${text}</p>
          <p class="quiet">[${number}] <bdi>${from}</bdi></p>
        </blockquote>
      `,
    )}
  `;

const Values = ({ values }) =>
  values.length > 0 &&
  html`
    <p class="label">Taken from your question</p>
    <ul class="values">
      ${values.map(
        ({ said, value }) => html`<li>“<bdi>${said}</bdi>” as <code>${value}</code></li>`,
      )}
    </ul>
  `;

function sureness({ stage, confidence }) {
  if (stage === "abstain") return null;
  if (confidence === null) return html`<${Tag}>Confidence not measured<//>`;
  const tone = confidence < FAIRLY_SURE ? "warn" : "good";
  return html`<${Tag} tone=${tone}>${Math.floor(100 * confidence)}% sure<//>`;
}

export function Answer(answer) {
  const { id, text, steps, stage, notes, quotes, chain, prompt, reply, usage, cut_off } = answer;
  const [tone, words] = STAGES[stage];
  const fromOf = (quote) => placeOf(quote) || answer.sources[quote.number - 1].title;
  const tokens = counted(usage.prompt_tokens + usage.output_tokens, "token");
  return html`
    <article id=${cardId(id)} class="card" tabindex="-1">
      <div class="headline">
        <h2>Answer</h2>
        <${Tag} tone=${tone}>${words}<//>
        ${sureness(answer)}
      </div>
      <${Worked}
        name=${id}
        text=${text}
        steps=${steps}
        isWhole=${!cut_off && stage !== "abstain"}
      />
      ${notes.map((note) => html`<p class="note">${note}</p>`)}
      <${Values} values=${answer.values} />
      <${Sentences}
        title="It rests on"
        items=${quotes.map((quote) => ({ ...quote, from: fromOf(quote) }))}
      />
      <${Sentences}
        title="The facts that led to it"
        items=${chain.map((fact) => ({ ...fact, from: fact.title }))}
      />
      ${usage.calls > 0 && html`<${Facts} items=${[counted(usage.calls, "model call"), tokens]} />`}
      <${Turns} title="The exact prompt" turns=${prompt} />
      ${reply && html`<${Verdict} id=${id} />`}
    </article>
    <${Entries} ...${answer} />
  `;
}
