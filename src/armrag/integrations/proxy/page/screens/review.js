// The replies that wait for a verdict.

import { Button, Empty, Loading, Segments, Title } from "../parts/controls.js";
import { focus, html } from "../parts/html.js";
import { ReplyCard } from "../parts/reply.js";
import { cardId } from "../parts/verdict.js";
import { counted } from "../parts/words.js";
import { here } from "../state/place.js";
import { loadMore, loadQueue, queueOrder } from "../state/queue.js";
import { get } from "../state/store.js";
import { useReviewKeys } from "./review-keys.js";

const ORDERS = { instructive: "Most instructive", newest: "Newest", judged: "Judged" };
const KEYS = { A: "approve", C: "correct", R: "reject", U: "undo", J: "next", K: "previous" };

const Nothing = ({ order }) =>
  order === "judged"
    ? html`
        <${Empty} title="Nothing has been judged lately">
          <p>An application's reply is kept for ${counted(get("session", "keep_days"), "day")}.</p>
        <//>
      `
    : html`
        <${Empty} title="Nothing is waiting">
          <p>Replies come from <a href="#ask">Ask</a> and <a href="#start">your application</a>.</p>
        <//>
      `;

export function Review() {
  useReviewKeys();
  const { known } = here();
  const [queue, waiting, order] = [known.get("queue"), known.get("waiting"), queueOrder()];
  const { ids = [], current, more, loading, error } = queue ?? {};
  const count = waiting === undefined ? "" : `${counted(waiting, "reply waits", "replies wait")}. `;
  const choose = (id) =>
    id !== known.get("queue", "current") && known.set(["queue", "current"], id);
  function showMore() {
    focus(cardId(ids.at(-1)), { scrolls: false });
    loadMore();
  }
  return html`
    <${Title} name="Review" about="${count}None is used until it is approved or corrected.">
      <${Segments} label="Order" value=${order} options=${ORDERS} onValue=${loadQueue} />
    <//>
    <p class="quiet keys">
      ${Object.entries(KEYS).map(([key, does]) => html`<span><kbd>${key}</kbd> ${does}</span>`)}
    </p>
    <div class="cards">
      ${ids.map(
        (id) => html`
          <${ReplyCard}
            key=${id}
            id=${id}
            isCurrent=${id === current}
            onFocus=${() => choose(id)}
          />
        `,
      )}
    </div>
    <${Loading} of=${queue} retry=${loadMore} />
    ${
      queue &&
      !loading &&
      !error &&
      html`
        ${!ids.length && html`<${Nothing} order=${order} />`}
        <${Button} kind="wide" onPress=${showMore}>
          ${more ? "Show more" : "Look for new replies"}
        <//>
      `
    }
  `;
}
