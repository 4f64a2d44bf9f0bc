import { useCanAct } from "../actions.js";
import { get } from "../api.js";
import { ago, badge, compact, Fact, runsOfKey, taskOf, whole } from "../format.js";
import { Cards } from "../parts/card.js";
import { Commands, Settings } from "../parts/controls.js";
import { Review } from "../parts/opinions.js";
import { cost, reviewerCost, SubAgents } from "../parts/spend.js";
import { Timeline } from "../parts/timeline.js";
import { html } from "../ui.js";

/** @param {{id: string}} params */
export const load = (params) =>
  Promise.all([get("runs/{id}", params), get("runs/{id}/tree", params)]);

/** @param {{id: string}} params */
export const loadByHold = async (params) => load({ id: (await get("holds/{id}", params)).run });

/** @param {{data: [Api.RunDetail, Api.RunTree], id: string}} props */
export function Page({ data: [run, tree], id }) {
  const canAct = useCanAct();
  const holds = [...run.holds, ...run.cards];
  const open = holds.filter((hold) => !hold.decision);
  const named = holds.filter((hold) => hold.id === id); // Shown even once it is decided.
  const { mode } = run.settings;
  return html`
    <div class="clamp"><h1 tabindex="-1">${taskOf(run)}</h1></div>
    <dl class="facts">
      <${Fact} label="State">${badge(run.state)}<//>
      <${Fact} label="Key"><a href=${runsOfKey(run.key)}>${run.key}</a><//>
      <${Fact} label="Policy"><a href="#/policies">${run.policy}</a>${mode !== "enforce" && badge(mode)}<//>
      <${Fact} label="Steps">${whole(run.steps)}<//>
      <${Fact} label="Tokens">${compact(run.tokens)}<//>
      <${Fact} label="Cost">${cost(run.spend)}<//>
      ${run.spend.review_tokens > 0 && html`<${Fact} label="Reviewer">${reviewerCost(run.spend)}<//>`}
      ${run.group === "control" && html`<${Fact} label="Group">${badge("control", "shadow")}<//>`}
      ${run.parent && html`<${Fact} label="Parent"><a href="#/runs/${run.parent}">${run.parent}</a><//>`}
      <${Fact} label="Started">${ago(run.started)}<//>
      <${Fact} label="Active">${ago(run.updated)}<//>
      <${Fact} label="Run"><code>${run.id}</code><//>
    </dl>
    <div class="columns">
      <div class="page">
        <${Cards} holds=${open.length ? open : named} />
        <${SubAgents} tree=${tree} />
        <section class="panel"><h2>Timeline</h2><${Timeline} run=${run} /></section>
        <${Review} run=${run} />
      </div>
      ${canAct && html`<aside class="page"><${Commands} run=${run} /><${Settings} run=${run} /></aside>`}
    </div>`;
}
