// A reply that waits for a verdict, as a card.

import { here } from "../state/place.js";
import { replyOf } from "../state/queue.js";
import { Turns } from "./content.js";
import { Facts, Fold, Tag } from "./controls.js";
import { Entry } from "./entry.js";
import { html } from "./html.js";
import { Worked } from "./rows.js";
import { cardId, Verdict } from "./verdict.js";
import { counted, when } from "./words.js";

// An application's other replies get no tag and no model, since that could tell which were held out.
const TAGS = {
  reuse: ["good", "Reused, with no model"],
  "direct reuse": ["good", "Reused, with no model"],
  repair: ["warn", "The model's second try"],
  fallback: ["warn", "By the fallback model"],
  abstain: ["warn", "Not answered"],
  direct: ["", "Asked directly"],
  agent: ["info", "Offered by an agent"],
  draft: ["info", "A draft"],
  log: ["info", "From a log"],
};
const UNNAMED = ["memory", "reuse", "direct reuse", "abstain", "draft"];

export function ReplyCard({ id, isCurrent, onFocus }) {
  const reply = replyOf(here(), id);
  const { question, context, steps, arm, owner, model, asked, solved, verdict } = reply;
  const [tone, tag] = TAGS[arm] ?? [];
  const state = `${isCurrent ? "current" : ""} ${verdict ? "judged" : ""}`;
  return html`
    <article id=${cardId(id)} class="card ${state}" tabindex="-1" onFocusIn=${onFocus}>
      <${Turns} title="Earlier turns" turns=${context} />
      <div class="headline">
        <h2 dir="auto">${question || "(no text)"}</h2>
        ${asked > 1 && html`<${Tag} tone="info">Asked ${counted(asked, "time")}<//>`}
        ${tag && html`<${Tag} tone=${tone}>${tag}<//>`}
        ${owner && html`<${Tag} tone="info">Owner: <bdi>${owner}</bdi><//>`}
      </div>
      ${
        reply.reply &&
        html`<${Worked} name=${id} text=${reply.reply} steps=${steps} isWhole=${!reply.is_unfit} />`
      }
      <${Facts} items=${[when(reply.created), !UNNAMED.includes(arm) && model]} />
      ${
        !verdict &&
        solved.length > 0 &&
        html`
          <${Fold} title="The memory answers this question differently" open>
            ${solved.map((entry) => html`<${Entry} entry=${entry} level="3" />`)}
          <//>
        `
      }
      <${Verdict} id=${id} hasKeys=${isCurrent} />
    </article>
  `;
}
