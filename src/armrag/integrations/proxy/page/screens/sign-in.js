// The form for a token. It is shown whenever the server refuses the one that this tab has.

import { Button, Form, Line, Problem } from "../parts/controls.js";
import { html } from "../parts/html.js";
import { reopen } from "../state/navigation.js";
import { beginAnew, hasDrafts, signIn } from "../state/session.js";
import { get, set } from "../state/store.js";

export function SignIn() {
  const { problem, isBusy, token = "" } = get("signIn");
  function submit() {
    signIn(token);
    reopen();
  }
  return html`
    <main class="alone">
      <p class="brand">
        <img src="page/icon.svg" alt="" />
        armrag
      </p>
      <${Form} class="card" onSubmit=${submit}>
        <h1>Sign in</h1>
        <p class="quiet">
          Whoever runs this server can give you a token. It is kept only in this tab.
        </p>
        <${Problem} text=${problem} />
        <${Line}
          label="Token"
          type="password"
          required
          value=${token}
          onValue=${(typed) => set(["signIn", "token"], typed)}
        />
        <${Button} type="submit" kind="primary" isBusy=${isBusy}>Sign in<//>
        ${
          hasDrafts() &&
          html`<${Button} kind="plain" onPress=${beginAnew}>Discard this tab's drafts<//>`
        }
      <//>
    </main>
  `;
}
