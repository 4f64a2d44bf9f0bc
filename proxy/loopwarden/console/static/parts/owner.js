// Whose run it is, by its client's own claims. Each claim links to the runs that share it.

import { Fact, visible } from "../format.js";
import { html } from "../ui.js";

const MOST_LABELS_IN_A_LINE = 4;

/** @param {string} filter @param {string} value */
const link = (filter, value) =>
  html`<a href="#/runs?${new URLSearchParams({ [filter]: value })}" class="claim ${filter}-claim"
    title="Runs with this ${filter}">${visible(value)}</a>`;

/** @param {string} filter @param {Record<string, string>} pairs */
const links = (filter, pairs) =>
  Object.entries(pairs).map(([name, value]) => link(filter, value ? `${name}=${value}` : name));

/** One line for a list or a card. @param {{name: string, facts: Api.Facts}} props */
export function Owner({ name, facts: { user, labels } }) {
  const all = links("label", labels);
  if (!(name || user || all.length)) return null;
  const more = all.length - MOST_LABELS_IN_A_LINE;
  return html`
    <div class="owner">
      ${name && html`<span class="claim">${visible(name)}</span>`}
      ${user && link("user", user)}
      ${all.slice(0, MOST_LABELS_IN_A_LINE)}
      ${more > 0 && html`<span>+${more}</span>`}
    </div>`;
}

/** Everything that is known, for a run's own page. @param {{name: string, facts: Api.Facts}} props */
export function OwnerFacts({ name, facts }) {
  /** @param {"user" | "model" | "client" | "trace"} filter */
  const one = (filter) => (facts[filter] ? [link(filter, facts[filter])] : []);
  const claims = Object.entries({
    Name: name ? [visible(name)] : [],
    User: one("user"),
    Labels: links("label", facts.labels),
    Model: one("model"),
    Client: one("client"),
    Trace: one("trace"),
    Metadata: links("metadata", facts.metadata),
  });
  return claims
    .filter(([, values]) => values.length)
    .map(([label, values]) => html`<${Fact} key=${label} label=${label}>${values}<//>`);
}
