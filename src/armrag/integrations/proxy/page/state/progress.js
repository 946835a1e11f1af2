// The figures for the Progress screen.

import { here } from "./place.js";

export function loadProgress() {
  const place = here();
  return place.load("progress", async () => ({ report: await place.call("GET", "report") }));
}

export function loadHoldings() {
  const place = here();
  return place.load("holdings", async () => ({ report: await place.call("GET", "holdings") }));
}
