// The page is drawn from one state. `state/` changes it, and `screens/` and `parts/` only show it.

import { html } from "./parts/html.js";
import { Frame } from "./screens/frame.js";
import { keepTyping } from "./state/keeping.js";
import { followAddress } from "./state/navigation.js";
import { watch } from "./state/store.js";
import { render } from "./vendor/preact.js";

keepTyping();
// Drawing at once lets an action move the focus before the next key arrives.
watch(() =>
  render(
    html`
      <${Frame} />
    `,
    document.getElementById("page"),
  ),
);
followAddress();
