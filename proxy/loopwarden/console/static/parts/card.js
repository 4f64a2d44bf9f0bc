// A hold, or a check-in that does not wait, with its buttons.

import { inputTo, once, useAction, useCanAct } from "../actions.js";
import { now, post } from "../api.js";
import { badge, count, duration, Fact, sentence, taskOf, toolName } from "../format.js";
import { html, useLayoutEffect, useState } from "../ui.js";
import { HoldCalls, Preview, PreviewButton } from "./inspector.js";
import { Owner } from "./owner.js";
import { usePlaces, useSteadiness } from "./places.js";

/** @typedef {Api.DecisionView["outcome"]} Outcome */

export const KINDS = {
  check_in: "Check-in",
  stall: "Stalled",
  budget: "Budget spent",
  pause: "Paused",
  breakpoint: "Breakpoint",
  tool: "Needs approval",
};
/** @type {Record<string, string>} */
const ON_TIMEOUT = { continue: "Goes on", nudge: "Is nudged", stop: "Stops", closed: "Closes" };
/** @type {Record<string, string>} */
const REMEDIES = { withhold: "Withhold the call", hand_off: "Hand off" };
const JUST_MOVED = "This card has just moved or appeared, so nothing was done. Read it first.";
const HAS_LEFT = "The client has left. A decision takes effect only if it sends its request again.";
const HAD_LEFT = "The client has left and has not come back, so nothing has run.";
const OUTCOMES = {
  continue: "Continued",
  nudge: "Nudged",
  withhold: "Call withheld",
  hand_off: "Handed off",
  stop: "Stopped",
};
const TOOL_OUTCOMES = { ...OUTCOMES, continue: "Approved", nudge: "Refused" };

/** Whether a person's decision, made or to come, has no client to reach. @param {Api.HoldView} hold */
export const awaitsClient = ({ client_left: hasLeft, decision }) => hasLeft && decision?.by !== "";

/** Says how a hold ended. @param {Api.HoldView} hold @param {Api.DecisionView} decision */
export function ending({ kind }, { outcome, by, message }) {
  if (outcome === "closed") return `Closed. ${message}`;
  const done = (kind === "tool" ? TOOL_OUTCOMES : OUTCOMES)[outcome];
  return `${done} ${by ? `by ${by}` : "when time ran out"}${message ? `: “${message}”` : "."}`;
}

/** @param {{holds: import("./places.js").Hold[], pinned?: string}} props */
export function Cards({ holds, pinned }) {
  const { places, clear } = usePlaces(holds, pinned);
  const cards = places.map(({ key, hold }) => html`<${Card} key=${key} hold=${hold} />`);
  return html`
    <div class="cards">${cards}</div>
    ${clear && html`<button class="quiet clear" onClick=${clear}>Clear ended cards</button>`}`;
}

/** @param {{hold: import("./places.js").Hold}} props */
function Card({ hold }) {
  const canAct = useCanAct();
  const { card, isSteady } = useSteadiness(hold);
  const [words, setWords] = useState("");
  const [editing, setEditing] = useState(/** @type {number | null} */ (null));
  useLayoutEffect(() => setEditing(null), [hold.id]);
  const { decision, last_tools: tools } = hold;
  const isWaiting = hold.waits && !decision;
  const isPaused = hold.kind === "pause" || hold.kind === "breakpoint";
  const task = "task" in hold && taskOf({ id: hold.run, task: hold.task });
  const choices = html`
    <${Choices} hold=${hold} isPaused=${isPaused} disabled=${editing !== null}
      isSteady=${isSteady} words=${words} onWords=${setWords} />`;
  return html`
    <article class="panel card ${isWaiting ? "waiting" : ""} ${decision ? "ended" : ""}"
      aria-label=${KINDS[hold.kind]} ref=${card}>
      <header>
        ${decision ? badge("Ended") : badge(KINDS[hold.kind], isWaiting ? "held" : "notify")}
        <span class="faint">${hold.key} · step ${hold.step}</span>
        ${!decision && html`<span class="deadline">${deadline(hold)}</span>`}
      </header>
      ${task && html`<h3 class="clamp"><a href="#/holds/${hold.id}">${task}</a></h3>`}
      ${"facts" in hold && html`<${Owner} name=${hold.name} facts=${hold.facts} />`}
      <p>${sentence(hold.reason)}</p>
      ${awaitsClient(hold) && html`<p class="left">${decision ? HAD_LEFT : HAS_LEFT}</p>`}
      <dl class="facts">
        <${Fact} label="This turn">${count(hold.calls, "call")}<//>
        <${Fact} label="Elapsed">${duration(hold.elapsed + (decision ? 0 : now() - hold.time))}<//>
        ${tools.length > 0 && html`<${Fact} label="Last tools">${tools.map(toolName)}<//>`}
      </dl>
      <${HoldCalls} hold=${hold} isPaused=${isPaused} editing=${editing} onEdit=${setEditing} />
      <${Preview} hold=${hold} />
      ${decision ? html`<${Ending} hold=${hold} decision=${decision} words=${words.trim()} />` : canAct && choices}
    </article>`;
}

/** @param {{hold: Api.HoldView, decision: Api.DecisionView, words: string}} props */
function Ending({ hold, decision, words }) {
  const unsent = words && !decision.message.includes(words);
  return html`
    <div class="outcome">
      <p class="ending">${ending(hold, decision)}</p>
      ${unsent && html`<p>Your words were not sent: “${words}”</p>`}
    </div>`;
}

/** @param {Api.HoldView} hold */
function deadline(hold) {
  if (!hold.waits) return "The agent is still working";
  const outcome = hold.kind === "tool" ? "Is refused" : ON_TIMEOUT[hold.on_timeout];
  return `${outcome} in ${duration(hold.deadline - now())}`;
}

/**
 * @param {{hold: Api.HoldView, isPaused: boolean, disabled: boolean, isSteady: boolean,
 *   words: string, onWords: (words: string) => void}} props
 */
function Choices({ hold, isPaused, disabled, isSteady, words, onWords }) {
  const { busy, act } = useAction();
  /** @param {Outcome} decision */
  function decides(decision, step = false) {
    /** @param {MouseEvent} event */
    async function send(event) {
      // A key press goes to the focused button wherever that is, so only a pointer can miss.
      if (!isSteady && event.detail > 0) throw new Error(JUST_MOVED);
      const body = { decision, step, message: words.trim() };
      const decided = await post("holds/{id}", { id: hold.id }, body);
      onWords("");
      return ending(hold, decided.decision);
    }
    const onClick = once((event) => act(() => send(event)));
    return { type: "button", onClick, disabled, "aria-busy": busy, "aria-disabled": !isSteady };
  }
  const isTool = hold.kind === "tool";
  const approve = hold.shown.length > 1 ? `Approve all ${hold.shown.length}` : "Approve";
  const goOn = isPaused ? "Continue" : "Keep going";
  const nudge = isPaused ? "Nudge and go on" : "Nudge";
  const remedies = hold.remedies.map(
    (one) => html`<button ...${decides(/** @type {Outcome} */ (one))}>${REMEDIES[one]}</button>`,
  );
  return html`
    <div class="choices">
      <input autocomplete="off" aria-label="Message" value=${words} onInput=${inputTo(onWords)}
        placeholder="Your words for the model (optional)" />
      <div class="buttons">
        <button ...${decides("nudge")}>${isTool ? "Refuse" : nudge}</button>
        <button class="primary" ...${decides("continue")}>${isTool ? approve : goOn}</button>
        ${remedies}
        ${isPaused && html`<button ...${decides("continue", true)}>One step</button>`}
        ${hold.waits && !isTool && html`<${PreviewButton} hold=${hold} disabled=${disabled} />`}
        <button class="danger" ...${decides("stop")}>Stop</button>
      </div>
    </div>`;
}
