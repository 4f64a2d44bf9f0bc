// The two sides of each key's control group.

import { compact, whole } from "../format.js";
import { html } from "../ui.js";
import { cost, Figures } from "./spend.js";

const HEADINGS = ["Group", "Runs", "Stalled", "Stall ended", "Tokens after", "Cost after"];

/** @param {number} part @param {number} all */
export const share = (part, all) =>
  all ? `${whole(part)} (${Math.round((100 * part) / all)}%)` : "–";

/** @param {string} name @param {Api.GroupTotals} totals */
function row(name, { runs, stalled, ended, after_stall: after }) {
  const tokens = stalled ? compact(after.tokens / stalled) : "–";
  const usd = stalled ? cost({ ...after, usd: after.usd / stalled }) : "–";
  return [name, whole(runs), share(stalled, runs), share(ended, stalled), tokens, usd];
}

/** @param {{groups: Api.KeyGroups[]}} props */
export function ControlGroup({ groups }) {
  const rows = groups.flatMap(({ key, treated, control }) => [
    row(`${key}: Supervised`, treated),
    row(`${key}: Control`, control),
  ]);
  return html`
    <section class="panel" aria-label="Control group">
      <h2>Control group</h2>
      <p class="faint">
        The latest runs, whatever the period. Control runs get no nudge or halt for a stall. Spend
        is the mean of the runs that stalled, from their first stall on. A few stalls say little.
      </p>
      <${Figures} headings=${HEADINGS} rows=${rows} />
    </section>`;
}
