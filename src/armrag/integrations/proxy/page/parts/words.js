// Numbers and times, as the page writes them.

export const whole = (n) => Math.round(n).toLocaleString("en");

export const counted = (n, one, many = `${one}s`) => `${whole(n)} ${n === 1 ? one : many}`;

export const percent = (share) => `${Math.round(100 * share)}%`;

export const brief = (n) =>
  n.toLocaleString("en", { notation: "compact", maximumSignificantDigits: 3 });

export const money = (n) =>
  n.toLocaleString(
    "en",
    n >= 1
      ? { minimumFractionDigits: 2, maximumFractionDigits: 2 }
      : { maximumSignificantDigits: 2 },
  );

const TIME = new Intl.DateTimeFormat("en", { dateStyle: "medium", timeStyle: "short" });
const DAY = new Intl.DateTimeFormat("en", { month: "short", day: "numeric", timeZone: "UTC" });

export const when = (time) => (Date.parse(time) ? TIME.format(new Date(time)) : "");

export const dayName = (day) => DAY.format(new Date(day));
