import { useCanAct } from "../actions.js";
import { get } from "../api.js";
import { ago, badge, Fact, runsOfKey, taskOf, whole } from "../format.js";
import { Cards } from "../parts/card.js";
import { Commands } from "../parts/controls.js";
import { limitsInWords } from "../parts/limits.js";
import { Review } from "../parts/opinions.js";
import { FirstRequest, OwnerFacts } from "../parts/owner.js";
import { Settings } from "../parts/settings.js";
import { cost, reviewerCost, SubAgents } from "../parts/spend.js";
import { Timeline } from "../parts/timeline.js";
import { html } from "../ui.js";

/** @param {{id: string}} params */
export const load = (params) =>
  Promise.all([get("runs/{id}", params), get("runs/{id}/tree", params)]);

/** @param {{id: string}} params */
export const loadByHold = async (params) => load({ id: (await get("holds/{id}", params)).run });

/** @param {Api.RunDetail} run */
const policy = ({ policy: name, policy_mode: mode, policy_changed: hasChanged }) => html`
  ${hasChanged ? name : html`<a href="#/policies">${name}</a>`}
  ${mode !== "enforce" && badge(mode)}
  ${hasChanged && html`<a class="faint" href="#/policies">(changed since)</a>`}`;

/** @param {Api.RunView} run */
function tokens({ tokens: all, spend: { input, output, cached } }) {
  const parts = `${whole(input)} in${cached ? `, ${whole(cached)} of them cached` : ""}`;
  return html`${whole(all)}<span class="faint">(${parts}; ${whole(output)} out)</span>`;
}

/** @param {{data: [Api.RunDetail, Api.RunTree], id: string}} props */
export function Page({ data: [run, tree], id }) {
  const canAct = useCanAct();
  const limits = limitsInWords(run.settings);
  return html`
    <div class="clamp"><h1 tabindex="-1">${taskOf(run)}</h1></div>
    <dl class="facts">
      <${Fact} label="State">${badge(run.state)}<//>
      <${Fact} label="Key"><a href=${runsOfKey(run.key)}>${run.key}</a><//>
      <${Fact} label="Policy">${policy(run)}<//>
      <${Fact} label="Steps">${whole(run.steps)}<//>
      <${Fact} label="Cost">${cost(run.spend)}<//>
      <${Fact} label="Tokens">${tokens(run)}<//>
      ${run.spend.review_tokens > 0 && html`<${Fact} label="Reviewer">${reviewerCost(run.spend)}<//>`}
      ${run.group === "control" && html`<${Fact} label="Group">${badge("control", "shadow")}<//>`}
      ${run.parent && html`<${Fact} label="Parent"><a href="#/runs/${run.parent}">${run.parent}</a><//>`}
      ${limits.length > 0 && html`<${Fact} label="Limits">${limits.join("; ")}<//>`}
      <${Fact} label="Started">${ago(run.started)}<//>
      <${Fact} label="Active">${ago(run.updated)}<//>
      <${Fact} label="Run"><code>${run.id}</code><//>
      <${OwnerFacts} name=${run.name} facts=${run.facts} />
    </dl>
    <div class="columns">
      <div class="page">
        <${Cards} holds=${[...run.holds, ...run.cards]} pinned=${id} />
        <${SubAgents} tree=${tree} />
        <section class="panel"><h2>Timeline</h2><${Timeline} run=${run} /></section>
        <${Review} run=${run} />
        <${FirstRequest} facts=${run.facts} />
      </div>
      ${canAct && html`<aside class="page"><${Commands} run=${run} /><${Settings} run=${run} /></aside>`}
    </div>`;
}
