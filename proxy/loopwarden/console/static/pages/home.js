import { get } from "../api.js";
import { awaitsClient, Cards } from "../parts/card.js";
import { NoRuns, RunTable } from "../parts/run-table.js";
import { html } from "../ui.js";

/** @typedef {{runs: Api.RunView[], holds: Api.HoldWithTask[]}} Data */

const MOST_ENDED = 200;

/** Also loads how each hold that was on the page has ended. @param {unknown} _ @param {Data} [previous] */
export async function load(_, previous) {
  const [{ runs }, listed] = await Promise.all([
    get("runs?{query}", { query: "limit=8" }),
    get("holds"),
  ]);
  const open = [...listed.holds, ...listed.cards];
  const gone = (previous?.holds ?? []).filter((hold) => !open.some((one) => one.id === hold.id));
  const ended = await Promise.all(gone.slice(-MOST_ENDED).map(withEnding));
  return { runs, holds: [...ended.flat(), ...open] };
}

/** @param {Api.HoldWithTask} hold */
async function withEnding(hold) {
  if (hold.decision && !awaitsClient(hold)) return [hold];
  try {
    return [await get("holds/{id}", hold)];
  } catch (error) {
    if (/** @type {import("../api.js").ApiError} */ (error).status === 404) return [];
    throw error;
  }
}

/** @param {{data: Data}} props */
export function Page({ data: { runs, holds } }) {
  const calm = "Nothing waits for you. Check-ins, approvals and breakpoints appear here.";
  const latest = html`
    <div class="bar"><h2>Latest runs</h2><a href="#/runs">All runs</a></div>
    <${RunTable} runs=${runs} />`;
  return html`
    <h1 tabindex="-1">Needs you</h1>
    <${Cards} holds=${holds} />
    ${holds.every((hold) => hold.decision) && html`<p class="calm">${calm}</p>`}
    ${runs.length ? latest : html`<${NoRuns} />`}`;
}
