// What the memory is for, and the ways to begin filling it.

import { Button, FileButton, Problem, Segments, Title, Waiting } from "../parts/controls.js";
import { html } from "../parts/html.js";
import { counted } from "../parts/words.js";
import { notify } from "../state/notice.js";
import { here } from "../state/place.js";
import { draftQuestions, importFile } from "../state/starting.js";
import { get } from "../state/store.js";

const ABOUT =
  "This memory keeps the replies that your team has approved, and your documents. It shows the " +
  "nearest to your model with each new question, so the model gets more right, and it answers " +
  "familiar questions with no model at all.";
const CLIENTS = { openai: "OpenAI", anthropic: "Anthropic", curl: "curl" };

function snippet(client, root) {
  const token = get("token") ? { "Armrag-Token": "YOUR_TOKEN" } : {};
  const headers = { "Armrag-Collection": encodeURIComponent(get("collection")), ...token };
  const pairs = Object.entries(headers);
  if (client === "curl") {
    const lines = pairs.map(([name, value]) => `  -H "${name}: ${value}" \\\n`).join("");
    const body = '{"model": "MODEL", "messages": [{"role": "user", "content": "Hello"}]}';
    return `curl ${root}/v1/chat/completions \\\n${lines}  -d '${body}'`;
  }
  const [maker, base] = [CLIENTS[client], client === "openai" ? `${root}/v1` : root];
  const given = pairs.map(([name, value]) => `"${name}": "${value}"`).join(", ");
  const settings = `    base_url="${base}",\n    default_headers={${given}},\n`;
  return `from ${client} import ${maker}\n\nclient = ${maker}(\n${settings})`;
}

function Copyable({ name, text }) {
  async function copy() {
    try {
      await navigator.clipboard.writeText(text);
      notify(`Copied ${name}.`);
    } catch {
      notify("The browser lets only an https or local page copy. Select the text instead.");
    }
  }
  return html`
    <div class="copyable">
      <div class="text code">${text}</div>
      <${Button} aria-label="Copy ${name}" onPress=${copy}>Copy<//>
    </div>
  `;
}

function Connect() {
  const [root, { typed }] = [new URL(".", location).href.slice(0, -1), here()];
  const client = typed.get("client") ?? "openai";
  return html`
    <section class="card">
      <h2>Connect your application</h2>
      <p>Give your client this base URL. Its replies will then wait for you under Review.</p>
      <${Copyable} name="the base URL" text=${client === "anthropic" ? root : `${root}/v1`} />
      <${Segments}
        label="Client"
        value=${client}
        options=${CLIENTS}
        onValue=${(own) => typed.set(["client"], own)}
      />
      <${Copyable} name="the snippet" text=${snippet(client, root)} />
    </section>
  `;
}

function Job({ name, doing, Report }) {
  const { loading, error, report } = here().known.get(name) ?? {};
  return html`
    <${Problem} text=${error} />
    <div role="status">
      ${loading && html`<${Waiting}>${doing}<//>`}
      ${report && html`<p class="note good"><${Report} ...${report} /></p>`}
    </div>
  `;
}

function Imported({ stored, waiting, rejected, skipped = {} }) {
  const left = Object.values(skipped).reduce((sum, count) => sum + count, 0);
  const replies = waiting > 0 && counted(waiting, "reply", "replies");
  return html`
    Stored <a href="#entries">${counted(stored, "new entry", "new entries")}</a>.
    ${replies && html` To review: <a href="#review">${replies}</a>.`}
    ${rejected > 0 && ` Judged wrong in the log: ${rejected}.`}
    ${left > 0 && ` Left out: ${left} (${Object.keys(skipped).join(", ")}).`}
  `;
}

const Drafted = ({ queued, waiting }) =>
  queued + waiting
    ? html`Ready for you: <a href="#review">${counted(queued + waiting, "draft")} to review</a>.`
    : "There is nothing more to draft from this database.";

function Draft() {
  if (!get("session", "is_reviewer")) return null;
  return html`
    <section class="card">
      <h2>Draft questions from a database</h2>
      <p>
        armrag writes questions and queries from your tables. None is used until you approve it.
      </p>
      ${
        get("session", "can_run")
          ? html`<${Button} icon="edit" onPress=${draftQuestions}>Draft questions<//>`
          : html`
              <p class="quiet">First start the server with your database:</p>
              <${Copyable} name="the command" text="armrag serve --verifier sql:shop.db" />
            `
      }
      <${Job} name="drafts" doing="Reading the tables…" Report=${Drafted} />
    </section>
  `;
}

export const Start = () => html`
  <${Title} name=${get("session", "is_empty") ? "This memory is empty" : "Set up"} about=${ABOUT} />
  <${Connect} />
  <div class="columns">
    <section class="card">
      <h2>Import what you have</h2>
      <p>
        Questions with their answers, as CSV, Excel or JSON; an export; or your application's log.
      </p>
      <div class="actions">
        <${FileButton} icon="upload" onFiles=${([file]) => importFile(file)}>Import a file<//>
        <a class="button plain" href="#documents">Add documents</a>
      </div>
      <${Job} name="import" doing="Importing…" Report=${Imported} />
    </section>
    <${Draft} />
  </div>
`;
