// What the memory holds. The server reads every entry for this, so it is loaded only when opened.

import { Facts, Fold, Loading, Table } from "../parts/controls.js";
import { html } from "../parts/html.js";
import { counted, percent, whole } from "../parts/words.js";
import { here } from "../state/place.js";
import { loadHoldings } from "../state/progress.js";

const PLAINER = {
  "no working": "an answer alone, with no steps shown",
  unknown: "of no known kind",
};

function Groups({ rationales, passages, retired, groups, other_groups }) {
  const rows = groups.map(({ group, size, solved, tried }) => [
    Object.hasOwn(PLAINER, group) ? PLAINER[group] : group,
    whole(size),
    tried ? `${percent(solved / tried)} of ${whole(tried)}` : "not tried",
  ]);
  const counts = [
    counted(rationales, "solved question"),
    counted(passages, "passage"),
    `${whole(retired)} retired`,
  ];
  return html`
    <${Facts} items=${counts} />
    ${
      rows.length > 0 &&
      html`
        <${Table}
          label="Kinds"
          header=${["Kind of solution", "Questions", "Solved by the model"]}
          rows=${rows}
        />
      `
    }
    ${other_groups > 0 && html`<p class="quiet">And ${counted(other_groups, "rarer kind")}.</p>`}
  `;
}

export function Holdings() {
  const holdings = here().known.get("holdings");
  return html`
    <${Fold}
      class="card"
      title="What the memory holds"
      onToggle=${({ target }) => target.open && loadHoldings()}
    >
      ${holdings?.report && html`<${Groups} ...${holdings.report} />`}
      ${holdings && html`<${Loading} of=${holdings} retry=${loadHoldings} />`}
    <//>
  `;
}
