// A hold, or a check-in that does not wait, with its buttons.

import { inputTo, useAction, useCanAct } from "../actions.js";
import { now, post } from "../api.js";
import { badge, count, duration, Fact, sentence, taskOf, toolName } from "../format.js";
import { html, useLayoutEffect, useState } from "../ui.js";
import { HoldCalls, Preview, PreviewButton } from "./inspector.js";

export const KINDS = {
  check_in: "Check-in",
  stall: "Stalled",
  budget: "Budget spent",
  pause: "Paused",
  breakpoint: "Breakpoint",
  tool: "Needs approval",
};
const ON_TIMEOUT = { continue: "Goes on", nudge: "Is nudged", stop: "Stops", closed: "Closes" };
const OUTCOMES = { continue: "Continued", nudge: "Nudged", stop: "Stopped" };
const TOOL_OUTCOMES = { continue: "Approved", nudge: "Refused", stop: "Stopped" };

/** Says how a hold ended. @param {Api.HoldView} hold @param {Api.DecisionView} decision */
export function ending({ kind }, { outcome, by, message }) {
  if (outcome === "closed") return `Closed. ${message}`;
  const done = (kind === "tool" ? TOOL_OUTCOMES : OUTCOMES)[outcome];
  return `${done} ${by ? `by ${by}` : "when time ran out"}${message ? `: “${message}”` : "."}`;
}

/** @param {{holds: (Api.HoldView | Api.HoldWithTask)[]}} props */
export function Cards({ holds }) {
  // A turn's check-ins share a key, so that the next one keeps what has been typed into the card.
  const cards = holds.map(
    (hold) => html`<${Card} key=${hold.decision ? hold.id : hold.card} hold=${hold} />`,
  );
  return html`<div class="cards">${cards}</div>`;
}

/** @param {{hold: Api.HoldView | Api.HoldWithTask}} props */
function Card({ hold }) {
  const canAct = useCanAct();
  const [editing, setEditing] = useState(/** @type {number | null} */ (null));
  useLayoutEffect(() => setEditing(null), [hold.id]);
  const { decision, last_tools: tools } = hold;
  const isWaiting = hold.waits && !decision;
  const isPaused = hold.kind === "pause" || hold.kind === "breakpoint";
  const task = "task" in hold && taskOf({ id: hold.run, task: hold.task });
  const choices = html`<${Choices} hold=${hold} isPaused=${isPaused} disabled=${editing !== null} />`;
  return html`
    <article class="panel card ${isWaiting ? "waiting" : ""}" aria-label=${KINDS[hold.kind]}>
      <header>
        ${badge(KINDS[hold.kind], isWaiting ? "held" : "notify")}
        <span class="faint">${hold.key} · step ${hold.step}</span>
        ${!decision && html`<span class="deadline">${deadline(hold)}</span>`}
      </header>
      ${task && html`<h3 class="clamp"><a href="#/holds/${hold.id}">${task}</a></h3>`}
      <p>${sentence(hold.reason)}</p>
      <dl class="facts">
        <${Fact} label="This turn">${count(hold.calls, "call")}<//>
        <${Fact} label="Elapsed">${duration(hold.elapsed + (decision ? 0 : now() - hold.time))}<//>
        ${tools.length > 0 && html`<${Fact} label="Last tools">${tools.map(toolName)}<//>`}
      </dl>
      <${HoldCalls} hold=${hold} isPaused=${isPaused} editing=${editing} onEdit=${setEditing} />
      <${Preview} hold=${hold} />
      ${decision ? html`<p class="ending">${ending(hold, decision)}</p>` : canAct && choices}
    </article>`;
}

/** @param {Api.HoldView} hold */
function deadline(hold) {
  if (!hold.waits) return "The agent is still working";
  const outcome = hold.kind === "tool" ? "Is refused" : ON_TIMEOUT[hold.on_timeout];
  return `${outcome} in ${duration(hold.deadline - now())}`;
}

/** @param {{hold: Api.HoldView, isPaused: boolean, disabled: boolean}} props */
function Choices({ hold, isPaused, disabled }) {
  const { busy, act } = useAction();
  const [words, setWords] = useState("");
  /** @param {Api.DecisionView["outcome"]} decision */
  function decides(decision, step = false) {
    const onClick = (/** @type {MouseEvent} */ event) => {
      if (event.detail > 1) return; // A double click must not decide the card that has moved up.
      const body = { decision, step, message: decision === "continue" ? "" : words.trim() };
      act(async () => ending(hold, (await post("holds/{id}", { id: hold.id }, body)).decision));
    };
    return { type: "button", onClick, disabled, "aria-busy": busy };
  }
  const isTool = hold.kind === "tool";
  const goOn = isPaused ? "Continue" : "Keep going";
  return html`
    <div class="choices">
      <input autocomplete="off" aria-label="Message" value=${words} onInput=${inputTo(setWords)}
        placeholder="${isTool ? "Why you refuse" : "Your words for a nudge"} (optional)" />
      <div class="buttons">
        <button ...${decides("nudge")}>${isTool ? "Refuse" : "Nudge"}</button>
        <button class="primary" ...${decides("continue")}>${isTool ? "Approve" : goOn}</button>
        ${isPaused && html`<button ...${decides("continue", true)}>One step</button>`}
        ${hold.waits && !isTool && html`<${PreviewButton} hold=${hold} disabled=${disabled} />`}
        <button class="danger" ...${decides("stop")}>Stop</button>
      </div>
    </div>`;
}
