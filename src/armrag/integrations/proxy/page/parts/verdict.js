// The controls with which a reply is judged, on Ask and on Review, and what came of that.

import * as judging from "../state/judging.js";
import { here } from "../state/place.js";
import { replyOf } from "../state/queue.js";
import { get } from "../state/store.js";
import { Button, Check, Form, Line, Problem, Waiting } from "./controls.js";
import { Area, Editor } from "./editor.js";
import { focus, html } from "./html.js";
import { Worked } from "./rows.js";

const FLAWS = {
  "cut off": "This reply was cut off, so it cannot be approved. Finish it with Correct.",
  empty: "There is no reply to approve. Write one with Correct.",
  "tool call": "A call's arguments cannot be read, so it cannot be approved. Mend it with Correct.",
  several: "This reply has several choices, so it cannot be approved. Give one with Correct.",
  "tool result":
    "It rests on a tool's result, which may change. A verdict counts, but stores no words.",
  "no context":
    "It leans on turns that the server never saw. A verdict counts, but stores nothing.",
  "not text": "The request held more than text. A verdict counts, but stores nothing.",
  "too long": "The request is very long. A verdict counts, but stores nothing.",
};

export const cardId = (id) => `reply-${id}`;

export const verdictName = ({ correct, entry }) =>
  correct ? "Approved" : entry ? "Corrected" : "Rejected";

export function correct(id) {
  judging.openCorrection(id);
  focus(`correction-${id}`);
}

/** The control that was pressed is about to go, so the card takes the focus. */
const fromCard = (id, action) => () => {
  focus(cardId(id), { scrolls: false });
  action(id);
};

function Correction({ id, draft }) {
  const change = (fields) => here().typed.merge(["corrections", id], fields);
  return html`
    <${Editor}
      name=${id}
      trial=${{ text: draft.text, reply: id }}
      onSave=${fromCard(id, judging.saveCorrection)}
      onClose=${fromCard(id, judging.closeCorrection)}
      onDiscard=${fromCard(id, judging.discardCorrection)}
    >
      <${Area}
        id="correction-${id}"
        label="The right reply"
        value=${draft.text}
        onValue=${(text) => change({ text })}
      />
      <${Line}
        label="Reason (optional)"
        maxlength="1000"
        value=${draft.reason}
        onValue=${(reason) => change({ reason })}
      />
      <${Sharing} reply=${draft.reply} />
    <//>
  `;
}

function Sharing({ reply: { id, owner } }) {
  const { typed } = here();
  if (!(owner && get("session", "is_reviewer"))) return null;
  return html`
    <${Check}
      label="Teach everyone, not only its owner"
      value=${Boolean(typed.get("shared", id))}
      onValue=${(value) => typed.set(["shared", id], value || undefined)}
    />
  `;
}

function Choices({ reply, hasDraft, hasKeys }) {
  const { id } = reply;
  const key = (letter) => (hasKeys ? letter : undefined);
  function choice(isRight, words, looks) {
    if (!judging.allows(reply, isRight)) return null;
    const onPress = fromCard(id, () => judging.judge(id, isRight));
    return html`<${Button} shortcut=${key(words[0])} onPress=${onPress} ...${looks}>${words}<//>`;
  }
  return html`
    <div class="actions">
      ${choice(true, "Approve", { kind: "good", icon: "review" })}
      <${Button} icon="edit" shortcut=${key("C")} onPress=${() => correct(id)}>Correct<//>
      ${choice(false, "Reject", { icon: "reject" })}
      ${hasDraft && html`<p class="quiet">Your draft is kept. Correct opens it.</p>`}
      <${Sharing} reply=${reply} />
    </div>
  `;
}

function Reason({ id }) {
  const { typed } = here();
  const onKeyDown = ({ key }) => key === "Escape" && focus(cardId(id));
  return html`
    <${Form} class="actions" onSubmit=${fromCard(id, judging.saveReason)} onKeyDown=${onKeyDown}>
      <${Line}
        id="reason-${id}"
        label="Reason"
        maxlength="1000"
        value=${typed.get("reasons", id)}
        onValue=${(text) => typed.set(["reasons", id], text)}
      />
      <${Button} type="submit">Save the reason<//>
    <//>
  `;
}

function Judged({ reply: { id, verdict }, outcome, hasDraft }) {
  const { typed, known } = here();
  const { correct, entry, reason } = verdict;
  const name = outcome.unstored ? "Corrected" : verdictName(verdict);
  const stored =
    entry &&
    (entry.status === "active" ? "It is now an entry." : "Its entry has since been retired.");
  function giveReason() {
    typed.set(["reasons", id], typed.get("reasons", id) ?? reason);
    focus(`reason-${id}`);
  }
  const change = fromCard(id, () => known.merge(["outcomes", id], { isChanging: true }));
  return html`
    ${
      entry &&
      !correct &&
      html`
        <p class="label">The correction</p>
        <${Worked} name="corrected ${id}" text=${entry.rationale} steps=${entry.steps} />
      `
    }
    <div class="actions">
      <p class="outcome ${name === "Rejected" ? "bad" : "good"}" role="status">
        <strong>${name}.</strong> ${outcome.note || stored || "Nothing is stored."}
      </p>
      <${Button} icon="undo" onPress=${fromCard(id, judging.undo)}>Undo<//>
      ${!outcome.isChanging && html`<${Button} onPress=${change}>Change<//>`}
      ${
        name !== "Corrected" &&
        html`<${Button} kind="plain" onPress=${giveReason}>Give a reason<//>`
      }
      ${
        hasDraft &&
        !outcome.isChanging &&
        html`<p class="quiet">Your draft is kept, under Change.</p>`
      }
    </div>
    ${
      typed.get("reasons", id) === undefined
        ? reason &&
          html`<p class="quiet">Reason: <bdi>${reason}</bdi></p>`
        : html`<${Reason} id=${id} />`
    }
  `;
}

export function Verdict({ id, hasKeys }) {
  const place = here();
  const [reply, draft] = [replyOf(place, id), place.typed.get("corrections", id)];
  const outcome = place.known.get("outcomes", id) ?? {};
  if (outcome.sending)
    return html`<div class="actions"><${Waiting}>Saving…<//></div>`;
  const isOpen = !reply.is_superseded && (!reply.verdict || outcome.isChanging);
  return html`
    ${
      !reply.verdict &&
      reply.flaw &&
      html`<p class="note warn">${FLAWS[reply.flaw]}</p>`
    }
    <${Problem} text=${outcome.error} />
    ${outcome.isUndone && html`<p class="quiet" role="status">Undone. It waits again.</p>`}
    ${
      reply.verdict &&
      html`<${Judged} reply=${reply} outcome=${outcome} hasDraft=${draft && !draft.isOpen} />`
    }
    ${
      draft?.isOpen
        ? html`<${Correction} id=${id} draft=${draft} />`
        : isOpen &&
          html`<${Choices} reply=${reply} hasDraft=${draft} hasKeys=${hasKeys} />`
    }
  `;
}
