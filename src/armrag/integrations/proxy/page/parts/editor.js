// The form in which a correction or an edit is written, tried and saved.

import { here } from "../state/place.js";
import { run } from "../state/running.js";
import { get } from "../state/store.js";
import { isCode } from "./content.js";
import { Button, Form } from "./controls.js";
import { html } from "./html.js";
import { Ran } from "./rows.js";

const MOST_LINES = 24;

export function Area({ label, value, onValue, lines = 8, ...rest }) {
  const rows = Math.min(
    MOST_LINES,
    Math.max(lines, value.split("\n").length + 1, value.length / 70),
  );
  const code = isCode(value);
  return html`
    <label class="field">
      <span>${label}</span>
      <textarea
        dir="auto"
        class=${code ? "code" : ""}
        spellcheck=${!code}
        rows=${Math.ceil(rows)}
        required
        value=${value}
        onInput=${({ target }) => onValue(target.value)}
        ...${rest}
      />
    </label>
  `;
}

export function submitsOnControlEnter(event) {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey))
    event.currentTarget.requestSubmit();
}

/** `trial` has the `text` that can be run before it is saved, and any `reply` that it corrects. */
export function Editor({ name, trial, isBusy, onSave, onClose, onDiscard, children }) {
  const [key, canRun] = [`draft ${name}`, get("session", "can_run")];
  const ran = here().known.get("runs", key);
  const isRunnable = trial && (canRun || /^\s*[{[]/.test(trial.text));
  function onKeyDown(event) {
    if (event.key === "Escape" && !event.isComposing) onClose();
    submitsOnControlEnter(event);
  }
  return html`
    <${Form} class="editor" onSubmit=${onSave} onKeyDown=${onKeyDown}>
      ${children}
      <div class="actions">
        <${Button} type="submit" kind="primary" isBusy=${isBusy}>Save<//>
        ${
          isRunnable &&
          html`
            <${Button} icon="run" onPress=${() => run(key, trial.text, trial.reply)}>
              ${canRun ? "Run" : "Check"}
            <//>
          `
        }
        <${Button} onPress=${onClose}>Close<//>
        <${Button} kind="plain" onPress=${onDiscard}>Discard<//>
        <p class="quiet keys">
          <kbd>Ctrl</kbd> <kbd>Enter</kbd> saves, and <kbd>Esc</kbd> keeps a draft
        </p>
      </div>
      <div role="status">
        ${
          trial &&
          ran?.text === trial.text &&
          html`<${Ran} ...${ran} />`
        }
      </div>
    <//>
  `;
}
