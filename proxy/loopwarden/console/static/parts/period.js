// The form that chooses a report's period, runs and rows.

import { html } from "../ui.js";

const PERIODS = { "24h": "Day", "7d": "Week", "30d": "Month" };

/** @param {SubmitEvent} event */
function apply(event) {
  event.preventDefault();
  const fields = new FormData(/** @type {HTMLFormElement} */ (event.target));
  const query = new URLSearchParams();
  for (const [name, written] of fields) {
    const value = String(written).trim();
    if (value) query.set(name, name === "by" ? `label:${value}` : value);
  }
  location.assign(`#/report?${query}`);
}

/** @param {{query: URLSearchParams}} props */
export function Periods({ query }) {
  const links = Object.entries(PERIODS).map(([since, title]) => {
    const target = new URLSearchParams(query);
    target.set("since", since);
    target.delete("until");
    const isChosen = (query.get("since") ?? "7d") === since && !query.has("until");
    return html`<a href="#/report?${target}" aria-current=${isChosen ? "true" : null}>${title}</a>`;
  });
  return html`<nav class="periods" aria-label="Period">${links}</nav>`;
}

/** @param {{query: URLSearchParams, keys: string[]}} props */
export function Choices({ query, keys }) {
  /** @param {string} label @param {string} name @param {string} hint */
  const field = (label, name, hint, value = query.get(name) ?? "") =>
    html`<label>${label}<input name=${name} defaultValue=${value} placeholder=${hint} autocapitalize="none" /></label>`;
  const chosen = query.get("key") ?? "";
  const options = [...new Set(["", ...keys, chosen])].map(
    (key) => html`<option value=${key} defaultSelected=${key === chosen}>${key || "Any"}</option>`,
  );
  return html`
    <form class="report-form" onSubmit=${apply}>
      ${field("From", "since", "7d or 2026-03-01")}
      ${field("Until", "until", "now")}
      <label>Key<select name="key">${options}</select></label>
      ${field("With label", "label", "repo:api")}
      ${field("Rows by label", "by", "repo", query.get("by")?.split(/^label:/)[1] ?? "")}
      <button>Show</button>
    </form>`;
}
