// What came of running a text, and a query with its rows beside it.

import { here } from "../state/place.js";
import { run } from "../state/running.js";
import { get } from "../state/store.js";
import { useEffect, useRef } from "../vendor/hooks.js";
import { Content, Steps } from "./content.js";
import { Table, Waiting } from "./controls.js";
import { html } from "./html.js";
import { counted } from "./words.js";

const NEARLY_IN_VIEW = { rootMargin: "50% 0px" };

function Rows({ columns, rows, are_numbers, count, has_more }) {
  if (!count)
    return html`<p class="note">It runs, and gives no rows.</p>`;
  const total = `${has_more ? "over " : ""}${counted(count, "row")}`;
  return html`
    <${Table} label="Rows" header=${columns} rows=${rows} areNumbers=${are_numbers} />
    <p class="quiet">${rows.length < count ? `The first ${rows.length} of ${total}` : total}</p>
  `;
}

export function Ran({ isRunning, fault, result, steps }) {
  if (isRunning)
    return html`<${Waiting}>Running…<//>`;
  if (fault)
    return html`<p class="note bad">${fault}</p>`;
  if (result)
    return html`<${Rows} ...${result} />`;
  return steps.length
    ? html`<${Steps} steps=${steps} />`
    : html`<p class="note good">It can be stored.</p>`;
}

/** The query is run only once it is nearly in view, so a long list puts no load on the database. */
function Result({ name, text }) {
  const [node, place] = [useRef(), here()];
  useEffect(() => {
    const observer = new IntersectionObserver((changes) => {
      if (!changes.some(({ isIntersecting }) => isIntersecting)) return;
      observer.disconnect();
      run(name, text, undefined, place);
    }, NEARLY_IN_VIEW);
    observer.observe(node.current);
    return () => observer.disconnect();
  }, [name, text]);
  const ran = place.known.get("runs", name);
  return html`
    <div ref=${node} class="result">
      <p class="label">Result</p>
      ${ran?.text === text && html`<${Ran} ...${ran} />`}
    </div>
  `;
}

/** A reply, with its rows if it is a query and this token may see them. */
export function Worked({ name, text, steps, isWhole = true }) {
  const content = html`<${Content} text=${text} steps=${steps} />`;
  if (!(get("session", "can_run") && isWhole && !steps.length && /\bselect\b/i.test(text)))
    return content;
  return html`
    <div class="beside">
      <div>
        <p class="label">Query</p>
        ${content}
      </div>
      <${Result} name=${name} text=${text} />
    </div>
  `;
}
