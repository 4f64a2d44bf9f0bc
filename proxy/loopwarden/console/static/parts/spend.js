// Costs, tables of figures, and a run's sub-agents with their total.

import { badge, compact, count, taskOf, whole } from "../format.js";
import { html } from "../ui.js";

const USD = /** @type {const} */ ({ style: "currency", currency: "USD" });
const CENTS = new Intl.NumberFormat("en", USD);
const FRACTIONS = new Intl.NumberFormat("en", { ...USD, maximumSignificantDigits: 2 });
const DEEPEST_INDENT = 8;

/** @param {number} usd */
export const dollars = (usd) => (usd > 0 && usd < 0.01 ? FRACTIONS : CENTS).format(usd);

/**
 * Shows a cost. A model with no known price is never shown as free.
 * @param {Api.Spend | Api.Sums} spend
 */
export function cost({ usd, requests, unpriced, estimated }) {
  /** @param {number} some @param {string} why @param {unknown} label */
  const caveat = (some, why, label) =>
    html`<span title="${whole(some)} of ${count(requests, "request")} ${why}">${label}</span>`;
  return html`
    <span class="cost">
      ${estimated > 0 && caveat(estimated, "reported no usage", badge("estimated", "shadow"))}
      ${unpriced > 0 && caveat(unpriced, "had no known price", badge("unpriced", "nudge"))}
      ${(!unpriced || usd > 0) && html`<span>${unpriced > 0 && "≥ "}${dollars(usd)}</span>`}
    </span>`;
}

/** @param {Api.Spend} spend */
export function reviewerCost({ review_usd: usd, review_tokens: tokens }) {
  return tokens ? `${usd > 0 ? `${dollars(usd)} for ` : ""}${compact(tokens)} tokens` : "–";
}

/** @param {unknown[]} cells The first names the row, and the others are figures. */
const row = ([name, ...figures]) =>
  html`<tr><th scope="row">${name}</th>${figures.map((one) => html`<td>${one}</td>`)}</tr>`;

/** @param {{headings: string[], rows: unknown[][], total?: unknown[]}} props */
export const Figures = ({ headings, rows, total }) => html`
  <div class="figures">
    <table>
      <thead><tr>${headings.map((title) => html`<th scope="col">${title}</th>`)}</tr></thead>
      <tbody>${rows.map(row)}</tbody>
      ${total && html`<tfoot>${row(total)}</tfoot>`}
    </table>
  </div>`;

/** @param {{tree: Api.RunTree}} props */
export function SubAgents({ tree: { runs, total, truncated } }) {
  if (runs.length < 2) return null;
  /** @param {Api.Spend} spend */
  const sums = (spend) => [compact(spend.input + spend.output), cost(spend), reviewerCost(spend)];
  const rows = runs.map((run) => {
    const depth = Math.min(DEEPEST_INDENT, run.depth - runs[0].depth);
    const indents = Array.from({ length: depth }, () => html`<span class="indent" />`);
    const link = html`<div class="branch">${indents}<a href="#/runs/${run.id}">${taskOf(run)}</a></div>`;
    return [depth ? link : "This run", badge(run.state), ...sums(run.spend)];
  });
  const label = `Total of ${truncated ? "the first " : ""}${count(runs.length, "run")}`;
  return html`
    <section class="panel" aria-label="Sub-agents">
      <h2>Sub-agents</h2>
      <${Figures} headings=${["Run", "State", "Tokens", "Cost", "Reviewer"]}
        rows=${rows} total=${[label, "", ...sums(total)]} />
    </section>`;
}
