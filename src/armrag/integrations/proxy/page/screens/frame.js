// What is around every screen: the sections, the collection, and notices.

import { Button, Loading, Select } from "../parts/controls.js";
import { focus, html } from "../parts/html.js";
import { Icon } from "../parts/icons.js";
import { brief, whole } from "../parts/words.js";
import { reopen, screens } from "../state/navigation.js";
import { notify } from "../state/notice.js";
import { here } from "../state/place.js";
import * as session from "../state/session.js";
import { get } from "../state/store.js";
import { Ask } from "./ask.js";
import { Dialog } from "./dialog.js";
import { Documents } from "./documents.js";
import { Entries } from "./entries.js";
import { Progress } from "./progress.js";
import { Review } from "./review.js";
import { SignIn } from "./sign-in.js";
import { Start } from "./start.js";

const SCREENS = {
  ask: Ask,
  review: Review,
  entries: Entries,
  documents: Documents,
  progress: Progress,
  start: Start,
};
const NAMES = {
  ask: "Ask",
  review: "Review",
  entries: "Entries",
  documents: "Documents",
  progress: "Progress",
  start: "Set up",
};

function Sections() {
  const waiting = here().known.get("waiting");
  const link = (name) => html`
    <a
      href="#${name}"
      aria-current=${name === get("screen") ? "page" : undefined}
      onClick=${() => location.hash === `#${name}` && reopen()}
    >
      <${Icon} name=${name} />
      <span>${NAMES[name]}</span>
      ${
        name === "review" &&
        waiting > 0 &&
        html`<span class="count" title="${whole(waiting)} waiting">${brief(waiting)}</span>`
      }
    </a>
  `;
  return html`<nav aria-label="Sections">${screens().map(link)}</nav>`;
}

function Account() {
  const { collections, can_manage, owner } = get("session");
  const options = Object.fromEntries(collections.map((name) => [name, name]));
  function choose(name) {
    session.chooseCollection(name);
    reopen();
  }
  const thenReopen = (action) => async () => {
    document.getElementById("menu").hidePopover();
    if (await action()) reopen();
  };
  return html`
    <div class="account">
      <${Select}
        label="Collection"
        value=${get("collection")}
        options=${options}
        onValue=${choose}
      />
      ${
        (can_manage || get("token")) &&
        html`
          <${Button} icon="more" aria-label="Menu" popovertarget="menu" />
          <div id="menu" popover="auto">
            ${owner && html`<p class="quiet">Signed in for <bdi>${owner}</bdi></p>`}
            ${
              can_manage &&
              html`
                <${Button} kind="plain" onPress=${thenReopen(session.createCollection)}>
                  New collection…
                <//>
                <${Button} kind="plain" onPress=${thenReopen(session.eraseCollection)}>
                  Erase this collection…
                <//>
              `
            }
            ${
              get("token") &&
              html`<${Button} kind="plain" onPress=${thenReopen(session.signOut)}>Sign out<//>`
            }
          </div>
        `
      }
    </div>
  `;
}

const Notice = () => html`
  <div class="notice" aria-live="polite">
    ${
      get("notice") &&
      html`
        <p>${get("notice")}</p>
        <${Button} onPress=${notify}>Dismiss<//>
      `
    }
  </div>
`;

export function Frame() {
  if (get("signIn"))
    return html`<${SignIn} />`;
  const [Screen, down] = [SCREENS[get("screen")], get("down")];
  const trouble = html`<${Loading} of=${down ? { error: down } : null} retry=${reopen} />`;
  if (!(Screen && get("session")))
    return html`
      <main class="alone">
        <h1>armrag</h1>
        ${trouble}
      </main>
    `;
  return html`
    <header class="side">
      <${Button} kind="skip" onPress=${() => focus("main")}>Skip to the content<//>
      <p class="brand">
        <img src="page/icon.svg" alt="" />
        armrag
      </p>
      <${Account} />
      <${Sections} />
    </header>
    <main id="main" tabindex="-1">
      ${down && trouble}
      <${Screen} key=${get("collection")} />
      <${Notice} />
    </main>
    ${get("dialog") && html`<${Dialog} ...${get("dialog")} />`}
  `;
}
