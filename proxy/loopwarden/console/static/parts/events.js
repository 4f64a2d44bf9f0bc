// What happened between a run's steps: findings, holds, commands and changes of settings.

import { ago, badge, sentence, visible } from "../format.js";
import { html } from "../ui.js";
import { ending, KINDS } from "./card.js";
import { ENDINGS } from "./endings.js";
import { changesInWords } from "./limits.js";
import { Marks } from "./marks.js";

/** @typedef {ReturnType<typeof eventsOf>[number]} RunEvent */

/** @type {Record<string, string>} */
const DONE = {
  notify: "Notified",
  nudge: "Nudged",
  withhold: "Call withheld",
  hand_off: "Handed off",
  veto: "Vetoed",
  ask: "Asked",
  halt: "Halted",
};
const COMMANDS = { nudge: "Nudge", pause: "Pause", stop: "Stop", resume: "Resume" };
const STATUSES = {
  pending: "Waits for the run's next request.",
  sent: "Sent.",
  "not sent": "Not sent: the turn ended first.",
};

/** @param {Api.CommandView | Api.AdjustmentView} change @param {string} title */
const byUser = ({ at, time, by }, title) => ({
  at,
  time,
  title,
  tone: "notify",
  source: `by ${by}`,
});

/** Lists events by time, each with the `at` of the entry before it. @param {Api.RunDetail} run */
export function eventsOf(run) {
  const allHolds = [...run.holds, ...run.cards];
  // A hold or a command says more than the finding that goes with it.
  const ownFindings = run.findings.filter(({ shadow, action, watcher, at }) => {
    if (shadow || action === "halt") return true;
    if (action === "withhold" || action === "hand_off") return true;
    const hasHold = allHolds.some((hold) => hold.at === at && hold.watcher === watcher);
    return watcher !== "person" && (action === "veto" || !hasHold);
  });
  const findings = ownFindings.map((one) => ({
    ...one,
    tone: one.shadow ? "shadow" : one.action,
    title: one.shadow ? `Would ${one.action.replace("_", " ")}` : DONE[one.action],
    source: one.shadow ? `${one.watcher} (shadow)` : one.watcher,
    text: [sentence(one.reason), wrapUp(one.wrap_up)],
    outcome: "",
    finding: one,
  }));
  const holds = allHolds.map((one) => ({
    ...one,
    tone: "ask",
    title: KINDS[one.kind],
    source: one.watcher,
    text: sentence(one.reason),
    outcome: one.decision ? ending(one, one.decision) : one.waits && "Waits for a decision.",
    finding: run.findings.find(
      (found) =>
        !ownFindings.includes(found) && found.at === one.at && found.watcher === one.watcher,
    ),
  }));
  const commands = run.commands.map((one) => ({
    ...byUser(one, COMMANDS[one.command]),
    text: one.message && `“${one.message}”`,
    outcome: STATUSES[one.status],
  }));
  const adjustments = run.adjustments.map((one) => ({
    ...byUser(one, "Settings changed"),
    text: changesInWords(one).map((change) => html`<span class="change">${change}</span>`),
    outcome: "",
  }));
  const failures = run.failures.map((one) => ({
    ...one,
    tone: "failed",
    title: "No reply",
    source: "upstream",
    text: [one.reason, one.words && quotation(one.words)],
    outcome: "",
  }));
  const events = [...findings, ...holds, ...commands, ...adjustments, ...failures];
  return events.sort((a, b) => a.time - b.time);
}

/** @param {string} text */
const quotation = (text) => html`<span class="quotation">${visible(text)}</span>`;

/** @param {string | null} summary */
function wrapUp(summary) {
  if (summary === null) return null;
  if (!summary) return " The model was asked to sum up, and gave no summary.";
  return [" The model was asked to sum up, and said:", quotation(summary)];
}

/** @param {{run: string, event: RunEvent & {finding?: Api.FindingView}}} props */
export function EventRow({ run, event: { tone, title, source, time, text, outcome, finding } }) {
  return html`
    <li class="event" data-tone=${tone}>
      <header>${badge(title, tone)}<span class="faint">${source}</span>${ago(time)}</header>
      ${text && html`<p>${text}</p>`}
      ${outcome && html`<p class="ending">${outcome}</p>`}
      ${finding?.ending && html`<p class="ending">${ENDINGS[finding.ending].sentence}</p>`}
      ${finding && finding.watcher !== "person" && html`<${Marks} run=${run} finding=${finding} />`}
    </li>`;
}
