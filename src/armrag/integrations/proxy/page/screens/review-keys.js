// A key for each verdict. No key does anything while it could be part of what someone is typing.

import { focus } from "../parts/html.js";
import { cardId, correct } from "../parts/verdict.js";
import { allows, judge, undo } from "../state/judging.js";
import { here } from "../state/place.js";
import { loadMore, replyOf } from "../state/queue.js";
import { useLayoutEffect } from "../vendor/hooks.js";

const TYPING_MILLISECONDS = 1000;
const FEWEST_AHEAD = 5;
let typedAt = -Infinity;

function isOpen(place, id) {
  const { verdict, is_superseded } = replyOf(place, id);
  const { sending, isChanging } = place.known.get("outcomes", id) ?? {};
  return !sending && !is_superseded && (!verdict || isChanging);
}

function isInView(id) {
  const { top, bottom } = document.getElementById(cardId(id)).getBoundingClientRect();
  return bottom > 0 && top < innerHeight;
}

function decide(place, correct) {
  const { ids, current, judged, more } = place.known.get("queue");
  const isWriting = place.typed.get("corrections", current, "isOpen");
  if (!isOpen(place, current) || isWriting || !allows(replyOf(place, current), correct)) return;
  if (!isInView(current)) return focus(cardId(current));
  judge(current, correct);
  place.known.set(["queue", "judged"], [...judged, current]);
  const ahead = ids.slice(ids.indexOf(current) + 1).filter((id) => isOpen(place, id));
  focus(cardId(ahead[0] ?? current));
  if (more && ahead.length < FEWEST_AHEAD) loadMore(place);
}

/** The verdict on the current reply, or else the last one that a key gave. */
function takeBack(place) {
  const { current, judged } = place.known.get("queue");
  const id = [...judged, current].findLast((each) => !isOpen(place, each));
  // After a refusal, the verdict that is shown may be someone else's.
  if (!id || place.known.get("outcomes", id, "error")) return;
  focus(cardId(id));
  undo(id);
}

function move(place, step) {
  const { ids, current } = place.known.get("queue");
  focus(cardId(ids[ids.indexOf(current) + step] ?? current));
}

const ACTIONS = {
  a: (place) => decide(place, true),
  r: (place) => decide(place, false),
  c: (place) => correct(place.known.get("queue", "current")),
  u: takeBack,
  j: (place) => move(place, 1),
  k: (place) => move(place, -1),
};

function onKeyDown(event) {
  const [place, key] = [here(), event.key?.toLowerCase() ?? ""];
  if (event.ctrlKey || event.metaKey || event.altKey || key.length !== 1) return;
  if (event.target.closest("textarea, select, dialog, input:not([type=checkbox])")) return;
  if (!Object.hasOwn(ACTIONS, key) || event.timeStamp - typedAt < TYPING_MILLISECONDS) {
    typedAt = event.timeStamp;
  } else if (place.known.get("queue", "current") && !(event.repeat && "aru".includes(key))) {
    event.preventDefault();
    ACTIONS[key](place);
  }
}

export function useReviewKeys() {
  useLayoutEffect(() => {
    addEventListener("keydown", onKeyDown);
    return () => removeEventListener("keydown", onKeyDown);
  }, []);
}
