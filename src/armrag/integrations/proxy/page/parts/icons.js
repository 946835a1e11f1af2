// Line drawings on a grid of 24. Each stands beside words, so none is read aloud.

import { html } from "./html.js";

const PATHS = {
  start: "M5 21V4m0 1h13l-3 4 3 4H5",
  ask: "M4 5h16v11h-9l-4 4v-4H4z",
  review: "M4 12.5l5 5L20 6.5",
  entries: "M12 3l9 5-9 5-9-5zM3 12.5l9 5 9-5M3 16.5l9 5 9-5",
  documents: "M6 3h8l5 5v13H6zM14 3v5h5M9 13h7M9 17h7",
  progress: "M4 4v16h16M8 15l4-5 3 3 5-7",
  reject: "M6 6l12 12M18 6L6 18",
  edit: "M4 20l1-4L16 5l3 3L8 19zM14 7l3 3",
  undo: "M8 5L4 9l4 4M4 9h10a5 5 0 010 10h-4",
  run: "M7 5l12 7-12 7z",
  upload: "M12 16V4M7 9l5-5 5 5M4 16v4h16v-4",
  more: "M4 7h16M4 12h16M4 17h16",
};

export const Icon = ({ name }) => html`
  <svg class="icon" viewBox="0 0 24 24" aria-hidden="true"><path d=${PATHS[name]} /></svg>
`;
