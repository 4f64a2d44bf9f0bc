import { get } from "../api.js";
import { compact, runsOfKey, whole } from "../format.js";
import { cost, Figures, reviewerCost } from "../parts/spend.js";
import { html } from "../ui.js";

/** @typedef {{today: Api.KeySpend[], groups: Api.KeyGroups[], time: number}} Data */

const FRESH_MS = 10_000; // These sums read many runs, so they are not fetched on every poll.
const KEY_HEADINGS = ["Key", "Cost", "Reviewer", "Requests", "Tool calls", "Tokens", "Cached"];
const GROUP_HEADINGS = ["Group", "Runs", "Stalled", "Stall ended", "Tokens after", "Cost after"];

/** @param {unknown} _params @param {Data} [previous] */
export async function load(_params, previous) {
  if (previous && performance.now() - previous.time < FRESH_MS) return previous;
  const [today, groups] = await Promise.all([get("spend"), get("groups")]);
  return { today: today.keys, groups: groups.keys, time: performance.now() };
}

/** @param {number} part @param {number} all */
const share = (part, all) => (all ? `${whole(part)} (${Math.round((100 * part) / all)}%)` : "–");

/** @param {Api.KeySpend} row */
const keyRow = ({ key, spend }) => [
  html`<a href=${runsOfKey(key)}>${key}</a>`,
  cost(spend),
  reviewerCost(spend),
  whole(spend.requests),
  whole(spend.tool_calls),
  whole(spend.tokens),
  whole(spend.cached),
];

/** @param {string} name @param {Api.GroupTotals} totals */
function groupRow(name, { runs, stalled, ended, after_stall: after }) {
  const tokens = stalled ? compact(after.tokens / stalled) : "–";
  const usd = stalled ? cost({ ...after, usd: after.usd / stalled }) : "–";
  return [name, whole(runs), share(stalled, runs), share(ended, stalled), tokens, usd];
}

/** @param {{data: Data}} props */
export function Page({ data: { today, groups } }) {
  const groupRows = groups.flatMap(({ key, treated, control }) => [
    groupRow(`${key}: Supervised`, treated),
    groupRow(`${key}: Control`, control),
  ]);
  const noSpend = html`<p class="calm">Nothing has been spent today.</p>`;
  const noGroups = html`<p class="calm">Set a policy's <code>control_group</code> to compare runs.</p>`;
  return html`
    <h1 tabindex="-1">Spend</h1>
    <section class="panel" aria-label="Today">
      <h2>Today, by key</h2>
      <p class="faint">Since midnight UTC. The reviewer's cost is not part of the agents'.</p>
      ${today.length ? html`<${Figures} headings=${KEY_HEADINGS} rows=${today.map(keyRow)} />` : noSpend}
    </section>
    <section class="panel" aria-label="Control group">
      <h2>Control group</h2>
      <p class="faint">
        Control runs get no nudge or halt for a stall. Spend is the mean of the runs that stalled,
        from their first stall on. A few stalls say little.
      </p>
      ${groups.length ? html`<${Figures} headings=${GROUP_HEADINGS} rows=${groupRows} />` : noGroups}
    </section>`;
}
