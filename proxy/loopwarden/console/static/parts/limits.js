// A budget's limits, and changes of settings, in words.

/** @typedef {{path: string, scope: string, unit: string, label: string}} Limit */

const SCOPES = { turn: "a turn", run: "for the run", day: "a day for the key" };
const UNITS = {
  rounds: "rounds",
  tool_calls: "tool calls",
  tokens: "tokens",
  usd: "dollars",
  minutes: "minutes",
};
const AMOUNT = new Intl.NumberFormat("en", { maximumFractionDigits: 6 });

/** @param {string} text */
const capital = (text) => text[0].toUpperCase() + text.slice(1);

/** @type {Limit[]} */
export const LIMITS = Object.entries(SCOPES).flatMap(([scope, period]) =>
  Object.entries(UNITS).map(([unit, things]) => ({
    path: scope === "turn" ? `budget.${unit}` : `budget.${scope}.${unit}`,
    scope,
    unit,
    label: capital(`${things} ${period}`),
  })),
);

/** @type {Record<string, string>} */
export const LABELS = {
  "check_in.enabled": "Check-ins",
  "check_in.action": "At a check-in",
  "check_in.after": "First check-in, after calls",
  "check_in.every": "Calls between check-ins",
  "budget.enabled": "Budget",
  "budget.action": "When the budget is spent",
  "tools.ask": "Ask before these tools run",
  "breakpoints.after": "Pause after these tools return",
  "breakpoints.on_error": "Pause on any tool error",
  ...Object.fromEntries(LIMITS.map(({ path, label }) => [path, label])),
};

/** Reads a setting by its path, such as `budget.run.usd`. @param {any} settings @param {string} path */
export const valueAt = (settings, path) =>
  path.split(".").reduce((section, name) => section?.[name], settings);

/** Lists the limits that bind a run. @param {Api.RunSettings} settings */
export function limitsInWords(settings) {
  if (!settings.budget.enabled || settings.mode === "off") return [];
  return LIMITS.filter(({ path }) => valueAt(settings, path)).map(
    ({ path, label }) => `${AMOUNT.format(valueAt(settings, path))} ${label.toLowerCase()}`,
  );
}

/** Says what a change of a run's settings did. @param {Api.AdjustmentView} change */
export const changesInWords = ({ settings, resets }) => [
  ...layerInWords(settings),
  ...resets.map((path) => `${labelOf(path.join("."))}: as in the policy`),
];

/** @param {string} path */
const labelOf = (path) => LABELS[path.replace(/^watchers\./, "")] ?? path;

/** @param {object} layer @returns {string[]} */
function layerInWords(layer, prefix = "") {
  return Object.entries(layer).flatMap(([name, value]) => {
    const path = prefix + name;
    if (value?.constructor === Object) return layerInWords(value, `${path}.`);
    const isImplied = path === "watchers.budget.enabled" && value && Object.keys(layer).length > 1;
    return isImplied ? [] : [`${labelOf(path)}: ${inWords(value)}`];
  });
}

/** @param {unknown} value @returns {string} */
function inWords(value) {
  if (value === null) return "no limit";
  if (typeof value === "boolean") return value ? "on" : "off";
  if (typeof value === "number") return AMOUNT.format(value);
  if (Array.isArray(value)) return value.map(inWords).join(", ") || "none";
  if (typeof value !== "object") return String(value);
  const parts = Object.entries(value).map(([name, part]) => `${name} ${inWords(part)}`);
  return `(${parts.join(", ")})`;
}
