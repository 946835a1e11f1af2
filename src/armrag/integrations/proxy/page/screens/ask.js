// Put a question, and follow what its answer waits for.

import { Content } from "../parts/content.js";
import { Button, Check, Fold, Form, Line, Select, Title, Waiting } from "../parts/controls.js";
import { Area, submitsOnControlEnter } from "../parts/editor.js";
import { focus, html } from "../parts/html.js";
import { ReplyCard } from "../parts/reply.js";
import { askForm, askQuestion, cancelQuestion } from "../state/asking.js";
import { here } from "../state/place.js";
import { get } from "../state/store.js";
import { useEffect, useState } from "../vendor/hooks.js";
import { Answer } from "./answer.js";

const DECODINGS = {
  "": "all together",
  vote: "together, several times, and take the commonest answer",
  sequence: "one at a time, and take the likeliest answer",
};
const WORD_BY_WORD = { token: "one at a time, and weigh them for each word" };
const SEARCHES = {
  1: "once",
  2: "twice, following up what it finds",
  3: "three times, following up what it finds",
  4: "four times, following up what it finds",
};
const WAITS = {
  model: "the model",
  repair: "the model's second try",
  fallback: "the fallback model",
};

function Question() {
  const [form, { model }] = [askForm(), get("session")];
  const bound = (name) => ({
    value: form[name],
    onValue: (value) => here().typed.set(["ask", name], value),
  });
  const decodings = { ...DECODINGS, ...(model?.startsWith("local:") ? WORD_BY_WORD : {}) };
  return html`
    <${Form} class="card" onSubmit=${askQuestion} onKeyDown=${submitsOnControlEnter}>
      <${Area} id="question" label="Question" lines=${3} ...${bound("question")} />
      <div class="actions">
        ${
          !model &&
          html`<${Line} label="Model" placeholder="gpt-4o-mini" required ...${bound("model")} />`
        }
        <${Button} type="submit" kind="primary">Ask<//>
        <p class="quiet keys"><kbd>Ctrl</kbd> <kbd>Enter</kbd></p>
      </div>
      <${Fold} title="Options">
        <div class="actions">
          <${Select}
            label="Let the model read the entries"
            options=${decodings}
            ...${bound("decode")}
          />
          <${Select} label="Search the documents" options=${SEARCHES} ...${bound("hops")} />
        </div>
        <${Check} label="This is a claim: check it against the documents" ...${bound("claim")} />
      <//>
    <//>
  `;
}

function useClock() {
  const [, setTime] = useState();
  useEffect(() => {
    const timer = setInterval(() => setTime(Date.now()), 1000);
    return () => clearInterval(timer);
  }, []);
  return Date.now();
}

function awaited({ stage, model, text, pause }) {
  if (pause) return "Waiting to try the model again";
  if (!stage) return "Searching the memory";
  return text ? `${model} is writing` : `Waiting for ${WAITS[stage]}${model ? `, ${model}` : ""}`;
}

function Pending({ asking }) {
  const [now, { began, text, pause }] = [useClock(), asking];
  const seconds = (span) => `${Math.max(0, Math.round(span / 1000))} s`;
  function cancel() {
    focus("question");
    cancelQuestion();
  }
  return html`
    <section class="card" aria-label="Answer">
      <div class="actions">
        <div role="status"><${Waiting}>${awaited(asking)}<//></div>
        <p class="quiet grow">
          ${pause ? `in ${seconds(pause.until - now)}` : seconds(now - began)}
        </p>
        <${Button} onPress=${cancel}>Cancel<//>
      </div>
      ${pause?.cause && html`<p class="note warn">${pause.cause}</p>`}
      ${text && html`<${Content} text=${text} />`}
    </section>
  `;
}

export function Ask() {
  const { known, typed } = here();
  const { stop, answer, error, isCancelled } = known.get("asking") ?? {};
  const unsaved = Object.values(typed.get("corrections") ?? {})
    .map(({ reply }) => reply)
    .filter(({ id, arm }) => arm.startsWith("direct") && id !== answer?.id);
  return html`
    <${Title} name="Ask" about="See which stage answers, how sure it is, and what it draws on." />
    <${Question} />
    ${stop && html`<${Pending} asking=${known.get("asking")} />`}
    ${isCancelled && html`<p class="note" role="status">Cancelled. Your question is kept.</p>`}
    ${
      error &&
      html`<p class="note bad" role="alert"><strong>There is no answer.</strong> ${error}</p>`
    }
    <p class="unseen" aria-live="polite">${answer && "The answer is below."}</p>
    ${answer && html`<${Answer} ...${answer} />`}
    ${unsaved.length > 0 && html`<p class="label">Corrections that you have not saved</p>`}
    ${unsaved.map(({ id }) => html`<${ReplyCard} key=${id} id=${id} />`)}
  `;
}
