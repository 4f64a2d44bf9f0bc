import { get } from "../api.js";
import { Cards } from "../parts/card.js";
import { NoRuns, RunTable } from "../parts/run-table.js";
import { html } from "../ui.js";

export const load = () => get("runs?{query}", { query: "limit=8" });

/** @param {{data: Api.RunList, open: Api.HoldList}} props */
export function Page({ data: { runs }, open }) {
  const holds = [...open.holds, ...open.cards];
  const calm = "Nothing waits for you. Check-ins, approvals and breakpoints appear here.";
  const latest = html`
    <div class="bar"><h2>Latest runs</h2><a href="#/runs">All runs</a></div>
    <${RunTable} runs=${runs} />`;
  return html`
    <h1 tabindex="-1">Needs you</h1>
    <${Cards} holds=${holds} />
    ${!holds.length && html`<p class="calm">${calm}</p>`}
    ${runs.length ? latest : html`<${NoRuns} />`}`;
}
