// What happened between a run's steps: findings, holds, commands and changes of settings.

import { h } from "../dom.js";
import { ago, badge, sentence } from "../format.js";
import { KINDS, ending } from "./card.js";

const DONE = { notify: "Notified", nudge: "Nudged", veto: "Vetoed", ask: "Asked", halt: "Halted" };
const COMMANDS = { nudge: "Nudge", pause: "Pause", stop: "Stop", resume: "Resume" };
const STATUSES = {
  pending: "Waits for the run's next request.",
  sent: "Sent.",
  "not sent": "Not sent: the model answered first.",
};

/** Events in the order of their time, each with the `at` of the entry that it follows. */
export function eventsOf(run) {
  const holds = [...run.holds, ...run.cards];
  // A hold or a command tells more than the finding that goes with it.
  const isToldElsewhere = ({ shadow, action, watcher, at }) =>
    !shadow &&
    action !== "halt" &&
    (watcher === "person" ||
      (action !== "veto" && holds.some((hold) => hold.at === at && hold.watcher === watcher)));
  return [
    ...run.findings.filter((one) => !isToldElsewhere(one)).map(finding),
    ...holds.map(hold),
    ...run.commands.map(command),
    ...run.adjustments.map(adjustment),
  ].sort((one, other) => one.time - other.time);
}

const finding = (one) => ({
  ...one,
  tone: one.shadow ? "shadow" : one.action,
  title: one.shadow ? `Would ${one.action}` : DONE[one.action],
  source: one.shadow ? `${one.watcher} (shadow)` : one.watcher,
  text: sentence(one.reason),
  outcome: one.recovered && `The run changed course ${one.shadow ? "unaided" : "after this"}.`,
});

const hold = (one) => ({
  ...one,
  tone: "ask",
  title: KINDS[one.kind] ?? one.kind,
  source: one.watcher,
  text: sentence(one.reason),
  outcome: one.decision ? ending(one) : one.waits && "Waits for a decision.",
});

const command = (one) => ({
  ...one,
  tone: "notify",
  title: COMMANDS[one.command],
  source: `by ${one.by}`,
  text: one.message && `“${one.message}”`,
  outcome: STATUSES[one.status],
});

const adjustment = (one) => ({
  ...one,
  tone: "notify",
  title: "Settings changed",
  source: `by ${one.by}`,
  text: h("code", null, JSON.stringify(one.settings)),
});

export const eventRow = (event, key) =>
  h(
    "li.event",
    { key, "data-tone": event.tone },
    h(
      "header",
      null,
      badge(event.title, event.tone),
      h("span.faint", null, event.source),
      ago(event.time),
    ),
    event.text && h("p", null, event.text),
    event.outcome && h("p.ending", null, event.outcome),
  );
