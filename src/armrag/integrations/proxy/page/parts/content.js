// What a reply or an entry says: words, code, or calls to tools.

import { Fold } from "./controls.js";
import { html } from "./html.js";

export const isCode = (text) =>
  /^\s*(select\b[^]*\bfrom\b|with\b[^]*\bselect\b|[{[]\s*["{[])|```/i.test(text);

const Call = ({ name, arguments: given }) => html`
  <div class="call">
    <p class="tool">${name}</p>
    <dl>
      ${given.map(
        ([key, value]) => html`
          <dt>${key}</dt>
          <dd dir="auto">${value}</dd>
        `,
      )}
    </dl>
    ${!given.length && html`<p class="quiet">with no arguments</p>`}
  </div>
`;

export const Steps = ({ steps }) => html`
  <ol class="steps" aria-label="Calls to tools">
    ${steps.map(
      (calls, at) => html`
        <li>
          <p class="label">
            ${steps.length > 1 ? `Step ${at + 1}` : "Calls"}${calls.length > 1 && ", together"}
          </p>
          ${calls.map((call) => html`<${Call} ...${call} />`)}
        </li>
      `,
    )}
  </ol>
`;

/** `children`, if there are any, stand for the text, with parts of it marked. */
export function Content({ text, steps = [], children }) {
  if (steps.length)
    return html`<${Steps} steps=${steps} />`;
  return html`<div class="text ${isCode(text) ? "code" : ""}" dir="auto">${children ?? text}</div>`;
}

export const Turns = ({ title, turns }) =>
  turns.length > 0 &&
  html`
    <${Fold} title=${title}>
      ${turns.map(
        ({ role, content }) => html`
          <p class="label">${role}</p>
          <${Content} text=${content} />
        `,
      )}
    <//>
  `;
