// How often is it right, how much is answered with no model, and what has that saved?

import { Fold, Loading, Table, Title } from "../parts/controls.js";
import { html } from "../parts/html.js";
import { Bars, Curves } from "../parts/plots.js";
import { brief, counted, dayName, money, percent, whole } from "../parts/words.js";
import { here } from "../state/place.js";
import { loadProgress } from "../state/progress.js";
import { Comparison } from "./comparison.js";
import { Holdings } from "./holdings.js";

const Question = ({ title, figure, unit, about, children }) => html`
  <section class="card question">
    <h2>${title}</h2>
    <p class="figure">${figure ?? "–"} <span class="quiet">${unit}</span></p>
    <p class="quiet about">${about}</p>
    ${children}
  </section>
`;

const Figures = ({ label, header, rows }) => html`
  <${Fold} title="The figures"><${Table} label=${label} header=${header} rows=${rows} /><//>
`;

function Right({ answers, curve, arms }) {
  const title = "How often is it right?";
  if (!answers)
    return html`
      <${Question}
        title=${title}
        about="No reply has been judged yet. Verdicts under Review and Ask will show here."
      />
    `;
  const [low, high] = answers.interval.map(percent);
  const total = counted(answers.n, "judged reply", "judged replies");
  const about = `${whole(answers.right)} of ${total}, so likely ${low} to ${high}.`;
  const series = arms.holdout ? ["holdout", "answers"] : ["answers"];
  const share = (own) => (own ? `${percent(own.accuracy)} of ${own.n}` : "");
  return html`
    <${Question} title=${title} figure=${percent(answers.accuracy)} about=${about}>
      <${Curves}
        label="The share of right replies, as more were judged"
        write=${percent}
        names=${curve.map(({ judged }) => brief(judged))}
        lines=${series.map((tone) => ({ tone, points: curve.map((point) => point[tone]) }))}
      />
      <p class="legend">
        <span class="answers">With the memory</span>
        ${arms.holdout && html`<span class="holdout">Without</span>`}
        <span>by replies judged</span>
      </p>
      <${Figures}
        label="Right replies"
        header=${["Judged", "With the memory", "Without"]}
        rows=${curve.map((own) => [whole(own.judged), share(own.answers), share(own.holdout)])}
      />
    <//>
  `;
}

function Reused({ savings: { requests, reused, days }, reuse }) {
  const title = "How much is answered with no model?";
  const remedy = reuse.state === "off" ? " Turn it on with armrag tune --max-error 0.05." : "";
  const state =
    reuse.state === "on" ? "" : ` Reuse is ${reuse.state}, since ${reuse.reason}.${remedy}`;
  if (!requests)
    return html`<${Question} title=${title} about="Nothing has been asked yet.${state}" />`;
  return html`
    <${Question}
      title=${title}
      figure=${percent(reused / requests)}
      about="${whole(reused)} of ${counted(requests, "question")} reused a solved one.${state}"
    >
      <${Bars}
        label="The share that was answered with no model, by day"
        tone="reused"
        most=${1}
        write=${percent}
        names=${days.map(({ day }) => dayName(day))}
        values=${days.map((own) => own.reused / (own.requests || 1))}
      />
      <p class="legend"><span>Each day's share</span></p>
      <${Figures}
        label="Reuse"
        header=${["Day (UTC)", "Questions", "No model"]}
        rows=${days.map((own) => [dayName(own.day), whole(own.requests), whole(own.reused)])}
      />
    <//>
  `;
}

/** The best measure that is known: money if there are prices, or else tokens, or else calls. */
function saving({ reused, saved, spent }) {
  const calls = counted(reused, "model call");
  const estimate = `An estimate: ${calls} spared, at the mean of the others`;
  if (saved.cost !== null) {
    return {
      amount: saved.cost,
      write: money,
      unit: "in your currency",
      about: `${estimate}, which cost ${money(spent.cost)} in all.`,
    };
  }
  if (saved.tokens === null)
    return {
      amount: reused,
      write: brief,
      unit: "calls",
      about: "No call has been made, by which to count tokens.",
    };
  const advice = "For money, start the server with --price.";
  const about = `${estimate}, which took ${brief(spent.tokens)} tokens. ${advice}`;
  return { amount: saved.tokens, write: brief, unit: "tokens", about };
}

function Saved({ savings }) {
  const [title, { reused, days }] = ["What has that saved?", savings];
  if (!reused)
    return html`
      <${Question}
        title=${title}
        about="Nothing yet. Each reused answer will spare a model call."
      />
    `;
  const { amount, write, unit, about } = saving(savings);
  const later = (at) => days.slice(at + 1).reduce((sum, own) => sum + own.reused, 0);
  const totals = days.map((_, at) => (amount * (reused - later(at))) / reused);
  const names = days.map(({ day }) => dayName(day));
  return html`
    <${Question} title=${title} figure=${write(amount)} unit=${unit} about=${about}>
      <${Bars}
        label="The total saved, by day"
        tone="saved"
        write=${brief}
        names=${names}
        values=${totals}
      />
      <p class="legend"><span>The total so far</span></p>
      <${Figures}
        label="Savings"
        header=${["Day (UTC)", "Saved so far"]}
        rows=${names.map((name, at) => [name, write(totals[at])])}
      />
    <//>
  `;
}

export function Progress() {
  const progress = here().known.get("progress");
  const report = progress?.report;
  return html`
    <${Title}
      name="Progress"
      about="From what was asked here and by your application, and how it was judged."
    />
    ${
      report &&
      html`
        <div class="columns questions">
          <${Right} ...${report} />
          <${Reused} ...${report} />
          <${Saved} ...${report} />
        </div>
        <${Comparison} ...${report} />
        <${Holdings} />
      `
    }
    <${Loading} of=${progress} retry=${loadProgress} />
  `;
}
