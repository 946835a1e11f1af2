// Whether replies with the memory are more often right than those that were held out from it.

import { Table } from "../parts/controls.js";
import { html } from "../parts/html.js";
import { percent, whole } from "../parts/words.js";

const points = (share) => `${share < 0 ? "−" : "+"}${Math.abs(100 * share).toFixed(1)}`;
const FINDINGS = {
  helps: ["good", "Yes."],
  harms: ["bad", "No, it does harm."],
  level: ["", "No difference shows."],
  unclear: ["", "It is too early to tell."],
};

function Finding({ gain, arms, holdout, fewest }) {
  if (Object.hasOwn(FINDINGS, gain?.finding)) {
    const [[tone, words], [low, high]] = [FINDINGS[gain.finding], gain.interval.map(points)];
    const figures = `${points(gain.difference)} points with it, and likely ${low} to ${high}.`;
    return html`<p class="finding"><strong class=${tone}>${words}</strong> ${figures}</p>`;
  }
  if (!holdout) {
    return html`
      <p class="finding">
        <strong>That is not being measured.</strong> To answer a tenth of your application's
        requests without the memory, and compare, start the server with <code>--holdout 0.1</code>.
      </p>
    `;
  }
  const [ours, theirs] = [arms.memory, arms.holdout].map((arm) => whole(arm?.n ?? 0));
  const state =
    `${percent(holdout)} of requests are answered without the memory. It takes at least ` +
    `${fewest} verdicts on each side, and there are ${ours} with the memory and ${theirs} without.`;
  return html`<p class="finding"><strong>It is too early to tell.</strong> ${state}</p>`;
}

export function Comparison(report) {
  const { arms, direct, usage } = report;
  const sides = [
    ["With the memory", arms.memory, usage.arms.memory],
    ["Without (held out)", arms.holdout, usage.arms.holdout],
    ["Asked directly", direct, usage.arms.direct],
  ].filter(([, judged]) => judged);
  const rows = sides.map(([name, { right, n, accuracy, interval }, spent]) => [
    name,
    `${percent(accuracy)} (${whole(right)} of ${whole(n)})`,
    interval.map(percent).join(" to "),
    spent?.requests ? whole((spent.prompt_tokens + spent.output_tokens) / spent.requests) : "",
  ]);
  const apart =
    direct &&
    `Verdicts on questions asked directly (${whole(direct.n)}) count above, but not in this ` +
      "comparison, since none of those is held out. ";
  return html`
    <section class="card">
      <h2>Is the memory helping?</h2>
      <${Finding} ...${report} />
      ${
        rows.length > 0 &&
        html`
          <${Table}
            label="Comparison"
            header=${["Replies", "Right", "Likely", "Tokens each"]}
            rows=${rows}
          />
          <p class="quiet">
            ${apart}“Likely” is a 95% interval. Verdicts on drafts and logs count nowhere here.
          </p>
        `
      }
    </section>
  `;
}
