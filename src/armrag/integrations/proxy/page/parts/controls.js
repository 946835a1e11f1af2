// The small things that every screen is made of.

import { html } from "./html.js";
import { Icon } from "./icons.js";

/**
 * The second click of a double-click does nothing, since another button may be there by then.
 * One that `isBusy` is not disabled, which would take the focus from it.
 */
export function Button({ onPress, kind = "", icon, shortcut, isBusy, children, ...rest }) {
  const onClick = (event) => (event.detail > 1 || isBusy ? event.preventDefault() : onPress?.());
  return html`
    <button
      type="button"
      class=${kind}
      aria-disabled=${isBusy || undefined}
      aria-keyshortcuts=${shortcut}
      onClick=${onClick}
      ...${rest}
    >
      ${icon && html`<${Icon} name=${icon} />`}${children}
    </button>
  `;
}

export function FileButton({ onFiles, kind = "", icon, children, ...rest }) {
  function onChange({ target }) {
    const files = [...target.files];
    target.value = "";
    if (files.length) onFiles(files);
  }
  return html`
    <label class="button ${kind}">
      ${icon && html`<${Icon} name=${icon} />`}${children}
      <input type="file" class="unseen" onChange=${onChange} ...${rest} />
    </label>
  `;
}

/** `options` maps each value to its words. */
export const Select = ({ label, value, options, onValue }) => html`
  <label class="field">
    <span>${label}</span>
    <select value=${value} onChange=${({ target }) => onValue(target.value)}>
      ${Object.entries(options).map(([own, words]) => html`<option value=${own}>${words}</option>`)}
    </select>
  </label>
`;

export const Segments = ({ label, value, options, onValue }) => html`
  <div class="segments" role="group" aria-label=${label}>
    ${Object.entries(options).map(
      ([own, words]) => html`
        <${Button} aria-pressed=${own === value} onPress=${() => onValue(own)}>${words}<//>
      `,
    )}
  </div>
`;

export const Check = ({ label, value, onValue }) => html`
  <label class="check">
    <input type="checkbox" checked=${value} onChange=${({ target }) => onValue(target.checked)} />
    ${label}
  </label>
`;

export const Line = ({ label, onValue, ...rest }) => html`
  <label class="field grow">
    <span>${label}</span>
    <input
      dir="auto"
      autocomplete="off"
      onInput=${({ target }) => onValue(target.value)}
      ...${rest}
    />
  </label>
`;

export const Form = ({ onSubmit, children, ...rest }) => html`
  <form onSubmit=${(event) => (event.preventDefault(), onSubmit())} ...${rest}>${children}</form>
`;

export const Fold = ({ title, children, ...rest }) => html`
  <details ...${rest}>
    <summary>${title}</summary>
    ${children}
  </details>
`;

export const Tag = ({ tone = "", children }) => html`<span class="tag ${tone}">${children}</span>`;

/** Short facts in a row. Those that are empty are left out. */
export const Facts = ({ items }) => html`
  <p class="facts">${items.filter(Boolean).map((item) => html`<bdi>${item}</bdi>`)}</p>
`;

export const Problem = ({ text }) =>
  text &&
  html`<p class="note bad" role="alert">${text}</p>`;

export const Waiting = ({ children = "Loading…" }) => html`
  <p class="waiting" aria-busy="true">
    <span class="spinner" />${children}</p>
`;

export const Empty = ({ title, children }) => html`
  <div class="empty">
    <h2>${title}</h2>
    ${children}
  </div>
`;

export const Title = ({ name, about, children }) => html`
  <header class="title">
    <div>
      <h1>${name}</h1>
      <p class="quiet">${about}</p>
    </div>
    ${children}
  </header>
`;

/** What a list that `place.load` fills is doing. */
export const Loading = ({ of, retry }) =>
  of?.error
    ? html`
        <${Problem} text=${of.error} />
        <${Button} onPress=${retry}>Try again<//>
      `
    : (!of || of.loading) &&
      html`<${Waiting} />`;

/** A cell that is null is one that a query left empty. */
export const Table = ({ label, header, rows, areNumbers = header.map((_, at) => at > 0) }) => {
  const side = (at) => (areNumbers[at] ? "number" : "");
  const cell = (value, at) => html`
    <td dir="auto" class=${side(at)}>
      ${
        value ??
        html`<i class="quiet">empty</i>`
      }
    </td>
  `;
  return html`
    <div class="table" role="group" aria-label=${label} tabindex="0">
      <table>
        <thead>
          <tr>
            ${header.map((name, at) => html`<th scope="col" class=${side(at)}>${name}</th>`)}
          </tr>
        </thead>
        <tbody>
          ${rows.map((row) => html`<tr>${row.map(cell)}</tr>`)}
        </tbody>
      </table>
    </div>
  `;
};
