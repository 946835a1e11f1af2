// The learning curve, the holdout comparison, token use and the taxonomy.

import { call } from "./api.js";
import { counted, el, fill, quiet, table } from "./dom.js";

const ARMS = { memory: "with the memory", holdout: "held out", direct: "asked here" };
const MOST_GROUPS = 30;
const percent = (share) => `${Math.round(100 * share)}%`;
const points = (share) => `${share < 0 ? "−" : "+"}${Math.abs(100 * share).toFixed(1)}`;
const whole = (n) => Math.round(n).toLocaleString("en");

function verdict({ arms, gain }) {
  if (!gain) {
    const advice = arms.memory
      ? "To measure the gain, start the server with --holdout 0.1."
      : "Feedback on the proxy's replies will show here.";
    return el("p", { class: "lead" }, advice);
  }
  const [low, high] = gain.interval;
  const word = low > 0 ? "Yes" : high < 0 ? "No, it does harm" : "It is too early to tell";
  const figures = `${points(gain.difference)} points against the holdout`;
  const interval = `(95% interval: ${points(low)} to ${points(high)})`;
  return el("p", { class: "lead" }, el("strong", {}, `${word}: `), `${figures} ${interval}.`);
}

function chart(curve, width) {
  const [height, left, bottom, last] = [260, 44, 216, curve.at(-1).judged];
  const x = (judged) => left + ((width - left - 20) * judged) / last;
  const y = (share) => bottom - (bottom - 10) * share;
  const label = (across, down, anchor, text) => el("text", { x: across, y: down, "text-anchor": anchor }, text);
  const grid = [0, 0.25, 0.5, 0.75, 1].map((share) => [
    el("path", { class: "grid", d: `M${left} ${y(share)}H${x(last)}` }),
    label(left - 6, y(share) + 4, "end", percent(share)),
    label(x(share * last), bottom + 18, "middle", Number.isInteger(share) || last > 20 ? whole(share * last) : ""),
  ]);
  const lines = ["holdout", "memory"].map((arm) => {
    const own = curve.filter((point) => point[arm]);
    const along = (pick) => own.map((point) => `${x(point.judged)} ${y(pick(point[arm]))}`);
    const band = [...along((a) => a.interval[0]), ...along((a) => a.interval[1]).reverse()];
    return own.length > 0 && el(
      "g",
      { class: arm },
      el("path", { class: "band", d: `M${band.join("L")}` }),
      el("path", { class: "line", d: `M${along((a) => a.accuracy).join("L")}` }),
      own.map((point) => el("circle", { cx: x(point.judged), cy: y(point[arm].accuracy), r: 3.5 })),
    );
  });
  const name = "The share of right replies over time. The table below has the figures.";
  const axis = label(x(last / 2), height - 4, "middle", "replies judged");
  return el("svg", { viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": name }, grid, lines, axis);
}

function learning({ curve, arms }, width) {
  if (!curve.length) return [];
  const share = (arm) => (arm ? `${percent(arm.accuracy)} of ${whole(arm.n)}` : "");
  const totals = Object.entries(arms).map(([arm, { right, n, accuracy, interval }]) => [
    ARMS[arm], `${whole(right)} of ${whole(n)}`, percent(accuracy), interval.map(percent).join(" to "),
  ]);
  const steps = curve.map((point) => [whole(point.judged), share(point.memory), share(point.holdout)]);
  const key = Object.keys(arms).map((arm) =>
    el("span", { class: arm }, `${arm === "memory" ? "━" : "╍"} ${ARMS[arm]}\u2003`),
  );
  return [
    table("Totals", ["replies", "right", "accuracy", "95% interval"], totals),
    el("h3", {}, "Learning curve"),
    el("p", {}, key),
    chart(curve, width),
    quiet("Each point covers the replies since the one before, with its 95% interval. Only replies that had feedback count."),
    el("details", {}, el("summary", {}, "The curve's figures"), table("Curve", ["judged", ARMS.memory, ARMS.holdout], steps)),
  ];
}

function tokens({ usage }) {
  const rows = (totals) =>
    Object.entries(totals).map(([name, { requests, prompt_tokens, output_tokens }]) => [
      ARMS[name] ?? name,
      ...[requests, prompt_tokens, output_tokens, (prompt_tokens + output_tokens) / requests].map(whole),
    ]);
  const header = ["", "requests", "read", "written", "each"];
  if (!rows(usage.arms).length) return [quiet("No requests yet.")];
  return [
    table("Tokens", ["replies", ...header.slice(1)], rows(usage.arms)),
    el("details", {}, el("summary", {}, "By day (UTC)"), table("Days", ["day", ...header.slice(1)], rows(usage.days))),
  ];
}

function taxonomy({ groups, rationales, passages, retired }) {
  const rows = groups.slice(0, MOST_GROUPS).map(({ group, size, solved, tried }) => [
    group, whole(size), tried ? `${percent(solved / tried)} of ${whole(tried)}` : "not tried",
  ]);
  const rest = groups.length - rows.length;
  return [
    quiet(counted(rationales, "rationale"), counted(passages, "passage"), `${retired} retired`),
    rows.length > 0 && table("Taxonomy", ["shape of the solution", "problems", "solved by the model"], rows),
    rest > 0 && quiet(`and ${counted(rest, "smaller group")}`),
  ];
}

export async function show(place) {
  const report = await call("GET", "api/report");
  fill(
    place,
    verdict(report),
    learning(report, Math.max(300, place.clientWidth)),
    el("h3", {}, "Tokens"),
    tokens(report),
    el("h3", {}, "What the memory holds"),
    taxonomy(report),
  );
}
