// The question that `state/dialog.js` is asking.

import { Button, Form, Line } from "../parts/controls.js";
import { html } from "../parts/html.js";
import { answer } from "../state/dialog.js";
import { set } from "../state/store.js";
import { useLayoutEffect, useRef } from "../vendor/hooks.js";

export function Dialog({ title, text, action, isGrave, field, mustBe, value }) {
  const node = useRef();
  useLayoutEffect(() => node.current.showModal(), []);
  const isReady = !field || (mustBe ? value === mustBe : value.trim() !== "");
  function close(isAgreed) {
    node.current.close(); // which gives the focus back
    answer(isAgreed);
  }
  return html`
    <dialog ref=${node} aria-labelledby="dialog-title" onCancel=${() => close(false)}>
      <${Form} onSubmit=${() => isReady && close(true)}>
        <h2 id="dialog-title">${title}</h2>
        <p>${text}</p>
        ${
          field &&
          html`
            <${Line}
              label=${field}
              maxlength="200"
              value=${value}
              onValue=${(typed) => set(["dialog", "value"], typed)}
            />
          `
        }
        <div class="actions">
          <${Button} onPress=${() => close(false)}>Cancel<//>
          <${Button} type="submit" kind=${isGrave ? "grave" : "primary"} disabled=${!isReady}>
            ${action}
          <//>
        </div>
      <//>
    </dialog>
  `;
}
