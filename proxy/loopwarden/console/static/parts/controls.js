// Commands to a live run.

import { inputTo, once, useAction } from "../actions.js";
import { post } from "../api.js";
import { html, useState } from "../ui.js";

/** @param {{run: Api.RunDetail}} props */
export function Commands({ run }) {
  const { act } = useAction();
  const [words, setWords] = useState("");
  const hold = run.holds.find((one) => !one.decision);
  const isHeld = hold !== undefined && hold.kind !== "tool"; // No command approves a call.
  const next = run.commands.findLast((one) => one.status === "pending" && one.command !== "nudge");
  const isHalted = run.state === "halted" || run.state === "bypassed";
  const canResume = isHeld || (next ? next.command !== "resume" : isHalted);

  /** @param {Api.CommandView["command"]} command */
  async function send(command) {
    const body = { command, message: words.trim() };
    const { effect } = await post("runs/{id}/commands", { id: run.id }, body);
    setWords("");
    return effect;
  }
  /** @param {Api.CommandView["command"]} command @param {string} label */
  const button = (command, label, style = "") => html`
    <button type="button" class=${style} onClick=${once(() => act(() => send(command)))}>
      ${label}
    </button>`;
  // Resume has a row of its own, so that no other button moves when it comes or goes.
  return html`
    <form class="panel controls" aria-label="Commands">
      <h2>Steer</h2>
      <label>Your words (optional)<textarea rows="2" value=${words} onInput=${inputTo(setWords)} /></label>
      <div class="commands">
        ${button("nudge", isHeld ? "Nudge and resume" : "Nudge", "wide")}
        ${button("pause", "Pause")}${button("stop", "Stop", "danger")}
        ${canResume && button("resume", "Resume", "wide")}
      </div>
    </form>`;
}
