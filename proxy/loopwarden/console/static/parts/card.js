// A hold, or a check-in that does not wait, with its buttons.

import { now, post } from "../api.js";
import { h } from "../dom.js";
import { badge, count, duration, facts, sentence, taskOf, toolName } from "../format.js";
import { act, canAct, state } from "../state.js";
import { isEditing, preview, previewButton, shownCalls } from "./inspector.js";

export const KINDS = {
  check_in: "Check-in",
  stall: "Stalled",
  budget: "Budget spent",
  pause: "Paused",
  breakpoint: "Breakpoint",
  tool: "Needs approval",
};
const ON_TIMEOUT = { continue: "Goes on", nudge: "Is nudged", stop: "Stops" };
const OUTCOMES = { continue: "Continued", nudge: "Nudged", stop: "Stopped" };
const TOOL_OUTCOMES = { continue: "Approved", nudge: "Refused", stop: "Stopped" };

/** How a hold ended, and at whose word. */
export function ending({ kind, decision: { outcome, by, message } }) {
  if (outcome === "closed") return `Closed. ${message}`;
  const done = (kind === "tool" ? TOOL_OUTCOMES : OUTCOMES)[outcome];
  return `${done} ${by ? `by ${by}` : "when time ran out"}${message ? `: “${message}”` : "."}`;
}

export function card(hold, { withTask = true } = {}) {
  const kind = KINDS[hold.kind] ?? hold.kind;
  const isPaused = hold.kind === "pause" || hold.kind === "breakpoint";
  return h(
    "article.panel.card",
    {
      // A turn's next check-in updates this card, and keeps what has been typed into it.
      key: hold.decision ? hold.id : hold.card,
      class: hold.waits && !hold.decision && "waiting",
      "aria-label": kind,
    },
    h(
      "header",
      null,
      badge(kind, hold.waits && !hold.decision ? "held" : "notify"),
      h("span.faint", null, `${hold.key} · step ${hold.step}`),
      !hold.decision && h("span.deadline", null, deadline(hold)),
    ),
    withTask && h("h3.clamp", null, h("a", { href: `#/holds/${hold.id}` }, taskOf(hold))),
    h("p", null, sentence(hold.reason)),
    facts([
      ["This turn", count(hold.calls, "call")],
      ["Elapsed", duration(hold.decision ? hold.elapsed : hold.elapsed + now() - hold.time)],
      hold.last_tools.length > 0 && ["Last tools", hold.last_tools.map(toolName)],
    ]),
    shownCalls(hold, isPaused || hold.kind === "tool"),
    preview(hold),
    hold.decision ? h("p.ending", null, ending(hold)) : canAct() && choices(hold, isPaused),
  );
}

function deadline(hold) {
  if (!hold.waits) return "The agent is still working";
  const outcome = hold.kind === "tool" ? "Is refused" : ON_TIMEOUT[hold.on_timeout];
  return `${outcome} in ${duration(hold.deadline - now())}`;
}

function choices(hold, isPaused) {
  const isTool = hold.kind === "tool";
  const button = (name, label, decision, step = false) => {
    const onclick = ({ target, detail }) => {
      if (detail > 1) return; // A double click must not decide the card that has moved up.
      const message = decision === "continue" ? "" : target.form.elements.message.value.trim();
      act(`deciding ${hold.id}`, async () => {
        const decided = await post(`holds/${hold.id}`, { decision, message, step });
        return ending({ ...hold, ...decided });
      });
    };
    const busy = String(Boolean(state.local.get(`deciding ${hold.id}`)));
    // An edit that has not been saved would be lost.
    const props = { type: "button", onclick, disabled: isEditing(hold), "aria-busy": busy };
    return h(name, props, label);
  };
  return h(
    "form.choices",
    { onsubmit: (event) => event.preventDefault() },
    h("input", {
      name: "message",
      autocomplete: "off",
      "aria-label": "Message",
      placeholder: isTool ? "Why you refuse (optional)" : "Your words for a nudge (optional)",
    }),
    h(
      "div.buttons",
      null,
      button("button", isTool ? "Refuse" : "Nudge", "nudge"),
      button(
        "button.primary",
        isTool ? "Approve" : isPaused ? "Continue" : "Keep going",
        "continue",
      ),
      isPaused && button("button", "One step", "continue", true),
      hold.waits && !isTool && previewButton(hold),
      button("button.danger", "Stop", "stop"),
    ),
  );
}
