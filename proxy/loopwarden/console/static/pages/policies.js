import { get } from "../api.js";
import { badge, count, Fact, runsOfKey, toolName } from "../format.js";
import { html } from "../ui.js";

export const load = () => get("policies");

const KEPT = { none: "No text is", excerpts: "Excerpts are", all: "All text is" };

/** @param {{data: Api.PolicyList}} props */
export function Page({ data }) {
  const { keep, days } = data.transcripts;
  const period = keep === "none" ? "" : `, for ${count(days, "day")}`;
  const used = new Set(data.keys.flatMap((key) => key.policies));
  const unused = Object.keys(data.policies).filter((name) => !used.has(name));
  /** @param {string} name */
  const panel = (name) => html`<${Policy} key=${name} name=${name} data=${data} />`;
  const others = html`
    <details>
      <summary>No key uses ${unused.join(", ")}</summary>
      <div class="page">${unused.map(panel)}</div>
    </details>`;
  return html`
    <h1 tabindex="-1">Policies</h1>
    <p class="faint">These are in force now. ${KEPT[keep]} kept for people to read${period}.</p>
    ${[...used].map(panel)}
    ${unused.length > 0 && others}`;
}

/** @param {{name: string, data: Api.PolicyList}} props */
function Policy({ name, data }) {
  const policy = data.policies[name];
  const keys = data.keys.filter((key) => key.policies.includes(name));
  const links = keys.map((key) => {
    const label = key.name === "unknown" ? "unlisted keys" : key.name;
    const how = key.policy === name ? "" : " (by a label)";
    return html`<a href=${runsOfKey(key.name)} title="Upstream: ${key.upstream}">${label}${how}</a>`;
  });
  const watching = Object.entries(policy.watchers)
    .filter(([, settings]) => settings.enabled && policy.mode !== "off")
    .map(([watcher, settings]) => toolName(`${watcher} → ${settings.action}`));
  const builtIn = new Map(flatten(data.built_in));
  const all = flatten(policy);
  const changed = all.filter(([path, value]) => builtIn.get(path) !== value);
  const changes = html`<div class="label">Changed from the built-in policy</div>${table(changed)}`;
  return html`
    <section class="panel" aria-label=${name}>
      <header><h2>${name}</h2>${badge(policy.mode)}</header>
      <dl class="facts">
        <${Fact} label="Keys">${keys.length ? links : "None"}<//>
        <${Fact} label="Watchers">${watching.length ? watching : "None"}<//>
      </dl>
      ${changed.length > 0 && changes}
      <details><summary>Every setting</summary>${table(all)}</details>
    </section>`;
}

/** Lists each setting's path and JSON. @param {object} settings @returns {[string, string][]} */
function flatten(settings, path = "") {
  return Object.entries(settings).flatMap(([name, value]) => {
    if (value?.constructor === Object) return flatten(value, `${path}${name}.`);
    const json = JSON.stringify(value, (key, part) =>
      key && (part ?? "") === "" ? undefined : part,
    );
    return [[path + name, json]];
  });
}

/** @param {[string, string][]} settings */
const table = (settings) => html`
  <table class="settings">
    <tbody>${settings.map(([path, value]) => html`<tr><th scope="row">${path}</th><td>${value}</td></tr>`)}</tbody>
  </table>`;
