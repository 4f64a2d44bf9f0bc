// Whose run it is, by its client's own claims. Each claim links to the runs that share it.

import { Fact, visible } from "../format.js";
import { html } from "../ui.js";

const MOST_LABELS_IN_A_LINE = 3;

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

/** @param {Api.Facts} facts @param {"user" | "model" | "client" | "trace"} filter */
const linkIfKnown = (facts, filter) => (facts[filter] ? [link(filter, facts[filter])] : []);

/** @param {Record<string, unknown[]>} claims */
const known = (claims) =>
  Object.entries(claims)
    .filter(([, values]) => values.length)
    .map(([label, values]) => html`<${Fact} key=${label} label=${label}>${values}<//>`);

/** For the top of a run's page. @param {{name: string, facts: Api.Facts}} props */
export const OwnerFacts = ({ name, facts }) =>
  known({
    Name: name ? [visible(name)] : [],
    User: linkIfKnown(facts, "user"),
    Labels: links("label", facts.labels),
  });

/** The rest, which on a phone would push a card out of sight. @param {{facts: Api.Facts}} props */
export function FirstRequest({ facts }) {
  const claims = known({
    Model: linkIfKnown(facts, "model"),
    Client: linkIfKnown(facts, "client"),
    Trace: linkIfKnown(facts, "trace"),
    Metadata: links("metadata", facts.metadata),
  });
  if (!claims.length) return null;
  return html`
    <section class="panel" aria-label="First request">
      <h2>First request</h2>
      <dl class="facts">${claims}</dl>
    </section>`;
}
