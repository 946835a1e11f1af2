// One entry of the list, with its editor and its history.

import { Button, Facts, Problem, Waiting } from "../parts/controls.js";
import { Area, Editor } from "../parts/editor.js";
import { Entry, EntryContent, Headline, Provenance } from "../parts/entry.js";
import { focus, html } from "../parts/html.js";
import { verdictName } from "../parts/verdict.js";
import { when } from "../parts/words.js";
import {
  act,
  closeEdit,
  discardEdit,
  forget,
  openEdit,
  saveEdit,
  typeInEdit,
} from "../state/editing.js";
import { entryIn, toggleHistory } from "../state/entries.js";
import { here } from "../state/place.js";
import { get } from "../state/store.js";

const RESTORED = "Restored. Whatever had replaced it is retired.";

/** The control that was pressed may be about to go, so the card takes the focus. */
const fromCard =
  (slot, action, ...given) =>
  () => {
    focus(`entry-${slot}`, { scrolls: false });
    action(slot, ...given);
  };

function Edit({ slot, fields, sending }) {
  const isSolved = "question" in fields;
  const bound = (name) => ({
    value: fields[name],
    readonly: sending,
    onValue: (text) => typeInEdit(slot, name, text),
  });
  return html`
    <${Editor}
      name=${slot}
      trial=${isSolved && { text: fields.text }}
      isBusy=${sending}
      onSave=${fromCard(slot, saveEdit)}
      onClose=${fromCard(slot, closeEdit)}
      onDiscard=${fromCard(slot, discardEdit)}
    >
      ${isSolved && html`<${Area} label="Question" lines=${2} ...${bound("question")} />`}
      <${Area} id="edit-${slot}" label=${isSolved ? "Reply" : "Text"} ...${bound("text")} />
      ${
        "answer" in fields &&
        html`
          <${Area}
            label="The answer to check it against"
            lines=${2}
            required=${false}
            ...${bound("answer")}
          />
        `
      }
    <//>
  `;
}

function Rivals({ slot, rivals }) {
  const ids = rivals.map(({ id }) => id);
  return html`
    <p class="note warn" role="alert">
      Nothing is saved yet. Another entry answers this question, and saving would retire it.
    </p>
    ${rivals.map((entry) => html`<${Entry} entry=${entry} level="3" />`)}
    <${Button} onPress=${fromCard(slot, saveEdit, ids)}>Save, and retire the other<//>
  `;
}

function Actions({ slot, entry, hasDraft, sending, showsHistory }) {
  const { status, doubt, owner, kind, may_change } = entry;
  const isActive = may_change && status === "active";
  const canShare = isActive && owner && kind !== "passage" && get("session", "is_reviewer");
  const button = (words, action, said) => html`
    <${Button} key=${words} isBusy=${sending} onPress=${fromCard(slot, act, action, entry, said)}>
      ${words}
    <//>
  `;
  function edit() {
    openEdit(slot);
    focus(`edit-${slot}`);
  }
  return html`
    <div class="actions">
      ${isActive && doubt && button("Keep", "restore", "Kept, and no longer in doubt.")}
      ${
        (isActive || hasDraft) &&
        html`<${Button} icon="edit" isBusy=${sending} onPress=${edit}>Edit<//>`
      }
      ${isActive && button("Retire", "retire", "Retired. It is no longer used.")}
      ${may_change && !isActive && button("Restore", "restore", RESTORED)}
      ${canShare && button("Share", "share", "Shared with everyone.")}
      <${Button}
        kind="plain"
        aria-expanded=${Boolean(showsHistory)}
        onPress=${() => toggleHistory(slot)}
      >
        History
      <//>
      ${
        may_change &&
        html`<${Button} kind="plain" isBusy=${sending} onPress=${fromCard(slot, forget)}>Forget<//>`
      }
      ${hasDraft && html`<p class="quiet">Your draft is kept. Edit opens it.</p>`}
    </div>
  `;
}

function Heard({ verdict, question, created }) {
  const reason = verdict.reason && `Reason: ${verdict.reason}`;
  return html`<${Facts} items=${[verdictName(verdict), question, when(created), reason]} />`;
}

function History({ slot, shown, versions, replies }) {
  const others = versions.filter(({ id }) => id !== shown);
  return html`
    <section class="history">
      <p class="label">
        ${others.length ? "Other versions and answers, newest first" : "It has no other version"}
      </p>
      ${others.map(
        (entry) => html`
          <${Entry} key=${entry.id} entry=${entry} level="3">
            ${
              entry.status === "retired" &&
              entry.may_change &&
              html`
                <${Button} icon="undo" onPress=${fromCard(slot, act, "restore", entry, RESTORED)}>
                  Restore this version
                <//>
              `
            }
          <//>
        `,
      )}
      ${
        replies.length > 0 &&
        html`<p class="label">Recent verdicts on replies that taught or followed it</p>`
      }
      ${replies.map((reply) => html`<${Heard} ...${reply} />`)}
    </section>
  `;
}

export function EntryCard({ slot }) {
  const place = here();
  const [entry, draft] = [entryIn(place, slot), place.typed.get("edits", slot)];
  const own = place.known.get("slots", slot) ?? {};
  const { isGone, said, error, rivals, sending, showsHistory, history } = own;
  const body = isGone
    ? html`<p class="outcome" role="status">Forgotten.</p>`
    : html`
        <${Headline} entry=${entry} level="2" />
        ${(!draft?.isOpen || error) && html`<${EntryContent} entry=${entry} />`}
        ${
          entry.doubt &&
          html`<p class="note ${entry.status === "active" ? "warn" : ""}">${entry.doubt}</p>`
        }
        <${Provenance} entry=${entry} />
        <${Problem} text=${error} />
        ${said && html`<p class="outcome good" role="status">${said}</p>`}
        ${
          draft?.isOpen
            ? html`<${Edit} slot=${slot} fields=${draft.fields} sending=${sending} />`
            : html`<${Actions} ...${own} slot=${slot} entry=${entry} hasDraft=${draft} />`
        }
        ${
          rivals &&
          draft &&
          html`<${Rivals} slot=${slot} rivals=${rivals} />`
        }
        ${
          showsHistory &&
          (history
            ? html`<${History} slot=${slot} shown=${entry.id} ...${history} />`
            : html`<${Waiting} />`)
        }
      `;
  return html`<article id="entry-${slot}" class="card" tabindex="-1">${body}</article>`;
}
