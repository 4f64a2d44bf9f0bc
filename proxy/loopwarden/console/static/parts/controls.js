// Commands to a live run, and the settings that are its alone.

import { post } from "../api.js";
import { h } from "../dom.js";
import { act } from "../state.js";

const CHECK_INS = {
  off: "Off",
  ask: "Ask me",
  nudge: "Nudge the model",
  notify: "Only notify",
  halt: "Halt",
};

export function commands(run) {
  const button = (name, label, command) => {
    const onclick = ({ target: { form } }) =>
      act("commanding", async () => {
        const message = form.elements.message.value.trim();
        await post(`runs/${run.id}/commands`, { command, message });
        form.reset();
        return `${label}: it takes effect at the run's next request.`;
      });
    return h(name, { type: "button", onclick }, label);
  };
  const willWait = run.commands.some(
    (one) => one.status === "pending" && ["pause", "stop"].includes(one.command),
  );
  return h(
    "form.panel.controls",
    { onsubmit: (event) => event.preventDefault(), "aria-label": "Commands" },
    h("h2", null, "Steer"),
    h("label", null, "Your words (optional)", h("textarea", { name: "message", rows: 2 })),
    h(
      "div.buttons",
      null,
      button("button", "Nudge", "nudge"),
      button("button", "Pause", "pause"),
      (willWait || ["halted", "held"].includes(run.state)) && button("button", "Resume", "resume"),
      button("button.danger", "Stop", "stop"),
    ),
  );
}

export function settings(run) {
  const { check_in: checkIn, budget, breakpoints } = run.settings;
  const ownRules = run.adjustments.findLast((one) => one.settings.tools)?.settings.tools.ask ?? [];
  const ownNames = ownRules.filter((rule) => typeof rule === "string");
  const shown = {
    action: checkIn.enabled ? checkIn.action : "off",
    after: checkIn.after,
    every: checkIn.every,
    rounds: (budget.enabled && budget.rounds) || "",
    before: ownNames.join(", "),
    returns: breakpoints.after.join(", "),
    failure: breakpoints.on_error ? "on" : "",
  };
  const onsubmit = (event) => {
    event.preventDefault();
    const layer = changes(new FormData(event.target), shown, ownRules);
    act("adjusting", async () => {
      if (!Object.keys(layer).length) return "Nothing has changed.";
      await post(`runs/${run.id}/settings`, layer);
      return "Saved for this run.";
    });
  };
  const field = (label, name, props) =>
    h("label", null, label, h("input", { name, value: shown[name], ...props }));
  const number = { type: "number", min: 1, required: true };
  const tools = { placeholder: "deploy, delete_*", autocomplete: "off" };
  const options = Object.entries(CHECK_INS).map(([value, label]) =>
    h("option", { key: value, value, selected: value === shown.action }, label),
  );
  return h(
    "form.panel.controls",
    { onsubmit, "aria-label": "Settings" },
    h("h2", null, "For this run"),
    h("label", null, "Check-ins", h("select", { name: "action" }, options)),
    h(
      "div.pair",
      null,
      field("After calls", "after", number),
      field("Then every", "every", number),
    ),
    field("Budget, in rounds a turn", "rounds", { ...number, required: false }),
    field("Ask before these tools run", "before", tools),
    field("Pause after these tools return", "returns", tools),
    h(
      "label.check",
      null,
      h("input", { type: "checkbox", name: "failure", checked: breakpoints.on_error }),
      "Pause on any tool error",
    ),
    h("button", null, "Save settings"),
  );
}

/** Only what was changed, since naming a watcher makes it count afresh. */
function changes(form, shown, ownRules) {
  const value = (name) => form.get(name) ?? "";
  const changed = (...names) => names.some((name) => value(name) !== String(shown[name]));
  const list = (name) =>
    value(name)
      .split(/[\s,]+/)
      .filter(Boolean);
  const layer = {};
  if (changed("action", "after", "every")) {
    const action = value("action") === "off" ? { enabled: false } : { action: value("action") };
    layer.check_in = { ...action, after: Number(value("after")), every: Number(value("every")) };
  }
  if (changed("rounds")) layer.budget = { rounds: Number(value("rounds")) || null };
  if (changed("returns", "failure")) {
    layer.breakpoints = { after: list("returns"), on_error: Boolean(value("failure")) };
  }
  if (changed("before")) {
    layer.tools = {
      ask: [...ownRules.filter((rule) => typeof rule !== "string"), ...list("before")],
    };
  }
  return layer;
}
