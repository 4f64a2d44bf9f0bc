// Commands to a live run, and the settings that apply to it alone.

import { inputTo, useAction } from "../actions.js";
import { post } from "../api.js";
import { html, useState } from "../ui.js";

const CHECK_INS = {
  off: "Off",
  ask: "Ask me",
  nudge: "Nudge the model",
  notify: "Only notify",
  halt: "Halt",
};

/** @param {{run: Api.RunDetail}} props */
export function Commands({ run }) {
  const { act } = useAction();
  const [words, setWords] = useState("");
  /** @param {string} label */
  async function send(label) {
    const body = { command: label.toLowerCase(), message: words.trim() };
    await post("runs/{id}/commands", { id: run.id }, body);
    setWords("");
    return `${label}: it takes effect at the run's next request.`;
  }
  const button = (/** @type {string} */ label, style = "") =>
    html`<button type="button" class=${style} onClick=${() => act(() => send(label))}>${label}</button>`;
  const willWait = run.commands.some(
    (one) => one.status === "pending" && ["pause", "stop"].includes(one.command),
  );
  const canResume = willWait || ["halted", "bypassed", "held"].includes(run.state);
  return html`
    <form class="panel controls" aria-label="Commands">
      <h2>Steer</h2>
      <label>Your words (optional)<textarea rows="2" value=${words} onInput=${inputTo(setWords)} /></label>
      <div class="buttons">
        ${button("Nudge")}${button("Pause")}${canResume && button("Resume")}${button("Stop", "danger")}
      </div>
    </form>`;
}

/** @param {{run: Api.RunDetail}} props */
export function Settings({ run }) {
  const { submit } = useAction();
  const { check_in: checkIn, budget, breakpoints } = run.settings;
  /** @type {unknown[]} */
  const ownRules = run.adjustments.findLast((one) => one.settings.tools)?.settings.tools.ask ?? [];
  const saved = {
    action: checkIn.enabled ? checkIn.action : "off",
    after: checkIn.after,
    every: checkIn.every,
    rounds: (budget.enabled && budget.rounds) || "",
    before: ownRules.filter((rule) => typeof rule === "string").join(", "),
    returns: breakpoints.after.join(", "),
    failure: breakpoints.on_error ? "on" : "",
  };
  /** @param {FormData} fields */
  async function save(fields) {
    const layer = changes(fields, saved, ownRules);
    if (!Object.keys(layer).length) return "Nothing has changed.";
    await post("runs/{id}/settings", { id: run.id }, layer);
    return "Saved for this run.";
  }
  /** @param {string} label @param {keyof typeof saved} name @param {object} props */
  const field = (label, name, props) =>
    html`<label>${label}<input name=${name} defaultValue=${saved[name]} ...${props} /></label>`;
  const number = { type: "number", min: 1, required: true };
  const tools = { placeholder: "deploy, delete_*", autocomplete: "off" };
  const options = Object.entries(CHECK_INS).map(
    ([value, label]) =>
      html`<option value=${value} defaultSelected=${value === saved.action}>${label}</option>`,
  );
  return html`
    <form class="panel controls" aria-label="Settings" onSubmit=${submit(save)}>
      <h2>For this run</h2>
      <label>Check-ins<select name="action">${options}</select></label>
      <div class="pair">${field("After calls", "after", number)}${field("Then every", "every", number)}</div>
      ${field("Budget, in rounds a turn", "rounds", { ...number, required: false })}
      ${field("Ask before these tools run", "before", tools)}
      ${field("Pause after these tools return", "returns", tools)}
      <label class="check">
        <input type="checkbox" name="failure" defaultChecked=${breakpoints.on_error} />
        Pause on any tool error
      </label>
      <button>Save settings</button>
    </form>`;
}

/**
 * Returns only the settings that were changed, since naming a watcher makes it count afresh.
 * @param {FormData} fields @param {Record<string, unknown>} saved @param {unknown[]} ownRules
 */
function changes(fields, saved, ownRules) {
  const value = (/** @type {string} */ name) => String(fields.get(name) ?? "");
  const list = (/** @type {string} */ name) => value(name).match(/[^\s,]+/g) ?? [];
  /** @param {string[]} names */
  const changed = (...names) => names.some((name) => value(name) !== String(saved[name]));
  const layer = {};
  if (changed("action", "after", "every")) {
    const action = value("action") === "off" ? { enabled: false } : { action: value("action") };
    layer.check_in = { ...action, after: Number(value("after")), every: Number(value("every")) };
  }
  if (changed("rounds")) layer.budget = { rounds: Number(value("rounds")) || null };
  if (changed("returns", "failure")) {
    layer.breakpoints = { after: list("returns"), on_error: Boolean(value("failure")) };
  }
  const detailedRules = ownRules.filter((rule) => typeof rule !== "string");
  if (changed("before")) layer.tools = { ask: [...detailedRules, ...list("before")] };
  return layer;
}
