// The settings that apply to one run alone. Only the fields that a person has changed are sent.

import { inputTo, useAction } from "../actions.js";
import { post } from "../api.js";
import { html, useState } from "../ui.js";
import { LABELS, LIMITS, valueAt } from "./limits.js";

/** @typedef {Record<string, string | boolean>} Edits What has been typed, by a setting's path. */

const CHECK_INS = {
  off: "Off",
  ask: "Ask me",
  nudge: "Nudge the model",
  notify: "Only notify",
  halt: "Halt",
};
const LISTS = ["tools.ask", "breakpoints.after"];

/** @param {{run: Api.RunDetail}} props */
export function Settings({ run }) {
  const { submit } = useAction();
  // Every other field follows the run, and so shows what a colleague has saved meanwhile.
  const [edits, setEdits] = useState(/** @type {Edits} */ ({}));
  /** @param {string} path */
  const shown = (path) => edits[path] ?? saved(run, path);
  /** @param {string} path @param {string | boolean} value */
  const edit = (path, value) => setEdits((earlier) => ({ ...earlier, [path]: value }));

  async function save() {
    const layer = layerOf(run, edits);
    const hasChanges = Object.keys(layer).length > 0;
    if (hasChanges) await post("runs/{id}/settings", { id: run.id }, layer);
    setEdits({});
    return hasChanges ? "Saved for this run." : "Nothing has changed.";
  }
  /** @param {string} label @param {string} path @param {object} props */
  const field = (label, path, props) => html`
    <label key=${path}>${label}
      <input value=${shown(path)} onInput=${inputTo((value) => edit(path, value))} ...${props} />
    </label>`;
  /** @param {string} label @param {string} path */
  function number(label, path) {
    const isWhole = !/usd|minutes/.test(path);
    const placeholder = String(valueAt(run.policy_settings, path) ?? "No limit");
    const range = isWhole ? { min: 1 } : { min: 0, step: "any" };
    return field(label, path, { type: "number", placeholder, ...range });
  }
  /** @param {string} path */
  const tools = (path) =>
    field(LABELS[path], path, { placeholder: "deploy, delete_*", autocomplete: "off" });
  /** @param {boolean} areSet */
  const limits = (areSet) =>
    LIMITS.filter(({ path }) => Boolean(saved(run, path)) === areSet).map(({ label, path }) =>
      number(label, path),
    );
  const options = Object.entries(CHECK_INS).map(
    ([value, label]) => html`<option value=${value}>${label}</option>`,
  );
  const onError = "breakpoints.on_error";
  return html`
    <form class="panel controls" aria-label="Settings" onSubmit=${submit(save)}>
      <h2>For this run</h2>
      <p class="faint">Empty a field to return to the policy's value.</p>
      ${limits(true)}
      <details><summary>Other limits</summary><div class="pair">${limits(false)}</div></details>
      <label>Check-ins
        <select value=${shown("check_in.action")}
          onChange=${inputTo((value) => edit("check_in.action", value))}>${options}</select>
      </label>
      <div class="pair">
        ${number("After calls", "check_in.after")}${number("Then every", "check_in.every")}
      </div>
      ${LISTS.map(tools)}
      <label class="check">
        <input type="checkbox" checked=${shown(onError)} onChange=${() => edit(onError, !shown(onError))} />
        ${LABELS[onError]}
      </label>
      <button>Save settings</button>
    </form>`;
}

/** The rules that the run adds to its policy's. @param {Api.RunDetail} run @returns {unknown[]} */
function ownRules({ adjustments }) {
  const latest = adjustments.findLast(
    ({ settings, resets }) => settings.tools || resets.some(([section]) => section === "tools"),
  );
  return latest?.settings.tools?.ask ?? [];
}

/** A setting as its field shows it. @param {Api.RunDetail} run @param {string} path */
function saved(run, path) {
  const { check_in: checkIn, budget } = run.settings;
  if (path === "check_in.action" && !checkIn.enabled) return "off";
  if (path.startsWith("budget.") && !budget.enabled) return "";
  const value = path === "tools.ask" ? ownRules(run) : valueAt(run.settings, path);
  if (Array.isArray(value)) return value.filter((one) => typeof one === "string").join(", ");
  return typeof value === "boolean" ? value : String(value ?? "");
}

/** @param {Api.RunDetail} run @param {Edits} edits */
function layerOf(run, edits) {
  const layer = /** @type {Record<string, any>} */ ({});
  for (const [path, typed] of Object.entries(edits)) {
    if (typed === saved(run, path)) continue;
    const names = path.split(".");
    let section = layer;
    for (const name of names.slice(0, -1)) section = section[name] ??= {};
    section[names[names.length - 1]] = settingOf(run, path, typed);
  }
  // Naming check-ins switches them on, unless it says otherwise.
  if (layer.check_in && (edits["check_in.action"] ?? saved(run, "check_in.action")) === "off") {
    layer.check_in = { ...layer.check_in, action: undefined, enabled: false };
  }
  return layer;
}

/** @param {Api.RunDetail} run @param {string} path @param {string | boolean} typed */
function settingOf(run, path, typed) {
  if (typeof typed === "boolean" || path === "check_in.action") return typed;
  const names = typed.match(/[^\s,]+/g);
  if (path === "tools.ask") {
    return [...ownRules(run).filter((rule) => typeof rule !== "string"), ...(names ?? [])];
  }
  if (LISTS.includes(path)) return names;
  return typed ? Number(typed) : null;
}
