import { inputTo } from "../actions.js";
import { get } from "../api.js";
import { ENDINGS } from "../parts/endings.js";
import { NoRuns, RunTable } from "../parts/run-table.js";
import { address, Chosen, Search } from "../parts/search.js";
import { html } from "../ui.js";

const STATES = ["running", "nudged", "held", "halted", "bypassed", "answered", "failed"];
const ACTIONS = ["notify", "nudge", "withhold", "hand_off", "veto", "ask", "halt"];
const BESIDES_WATCHERS = ["breakpoint", "bypass", "person", "tools"];

/** @param {{query: URLSearchParams}} params */
export const load = (params) => Promise.all([get("runs?{query}", params), get("policies")]);

/** @param {{query: URLSearchParams, label: string, values: string[]}} props */
function Filter({ query, label, values }) {
  const name = label.toLowerCase();
  const chosen = query.get(name) ?? "";
  const choose = inputTo((value) => location.assign(address(query, { [name]: value, cursor: "" })));
  const options = [...new Set(["", ...values, chosen])].map(
    (value) => html`<option key=${value} value=${value}>${value || "Any"}</option>`,
  );
  return html`<label>${label}<select value=${chosen} onChange=${choose}>${options}</select></label>`;
}

/** @param {{data: [Api.RunList, Api.PolicyList], query: URLSearchParams}} props */
export function Page({ data: [{ runs, next }, { keys, built_in: builtIn }], query }) {
  const watchers = [...Object.keys(builtIn.watchers), ...BESIDES_WATCHERS].sort();
  const noMatch = html`<p class="calm">No run matches. <a href="#/runs">Clear the filters</a></p>`;
  const empty = query.size ? noMatch : html`<${NoRuns} />`;
  return html`
    <div class="bar">
      <h1 tabindex="-1">Runs</h1>
      <${Search} query=${query} />
      <div class="filters">
        <${Filter} query=${query} label="Key" values=${keys.map((key) => key.name)} />
        <${Filter} query=${query} label="State" values=${STATES} />
        <${Filter} query=${query} label="Watcher" values=${watchers} />
        <${Filter} query=${query} label="Would" values=${ACTIONS} />
        <${Filter} query=${query} label="Ending" values=${Object.keys(ENDINGS)} />
      </div>
    </div>
    <${Chosen} query=${query} />
    ${runs.length ? html`<${RunTable} runs=${runs} />` : empty}
    <nav class="pager" aria-label="More runs">
      ${query.has("cursor") && html`<a href=${address(query, { cursor: "" })}>Latest</a>`}
      ${next && html`<a href=${address(query, { cursor: next })} onClick=${() => scrollTo(0, 0)}>Older</a>`}
    </nav>`;
}
