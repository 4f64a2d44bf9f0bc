// What the reviewer has said of a run, and the buttons that ask it.

import { useAction, useCanAct } from "../actions.js";
import { post } from "../api.js";
import { badge, visible } from "../format.js";
import { html } from "../ui.js";

const TIMEOUT_MS = 600_000; // The reviewer's own timeout normally ends the wait.

/** A step's explanation, or a button to ask. @param {{run: Api.RunDetail, step: number}} props */
export function Why({ run, step }) {
  const canAsk = useCanAct() && run.can_ask;
  const opinion = run.opinions.findLast((one) => one.kind === "why" && one.step === step);
  if (!opinion && !canAsk) return null;
  const ask = () => post("runs/{id}/why", { id: run.id }, { step, again: !!opinion }, TIMEOUT_MS);
  return html`
    <div class="inside">
      ${opinion && html`<${Opinion} opinion=${opinion} />`}
      ${canAsk && html`<${AskButton} label=${opinion ? "Ask again" : "Why?"} ask=${ask} />`}
    </div>`;
}

/** @param {{run: Api.RunDetail}} props */
export function Review({ run }) {
  const canAsk = useCanAct() && run.can_ask;
  const opinion = run.opinions.findLast((one) => one.kind === "review");
  if (!opinion && !canAsk) return null;
  const ask = () => post("runs/{id}/review", { id: run.id }, { again: !!opinion }, TIMEOUT_MS);
  return html`
    <section class="panel" aria-label="Review">
      <h2>Review</h2>
      ${opinion && html`<${Opinion} opinion=${opinion} />`}
      ${canAsk && html`<${AskButton} label=${opinion ? "Review again" : "Review this run"} ask=${ask} />`}
    </section>`;
}

/** @param {{label: string, ask: () => Promise<unknown>}} props */
function AskButton({ label, ask }) {
  const { busy, act } = useAction();
  return html`
    <div class="buttons">
      <button onClick=${() => act(ask)} disabled=${busy}>${busy ? "Asking…" : label}</button>
    </div>`;
}

/** @param {{opinion: Api.OpinionView}} props */
const Opinion = ({ opinion }) => html`
  <p class="faint">${opinion.label} (${opinion.model}, at step ${opinion.step})</p>
  ${opinion.done && html`<p>Task done: ${badge(opinion.done)}</p>`}
  <p>${visible(opinion.text) || "The model gave no reason."}</p>
  <${Points} title="What went wrong" points=${opinion.went_wrong} />
  <${Points} title="Lessons" points=${opinion.lessons} />`;

/** @param {{title: string, points: string[]}} props */
const Points = ({ title, points }) => html`
  ${points.length > 0 && html`<div class="label">${title}</div>`}
  ${points.map((point) => html`<p>• ${visible(point)}</p>`)}`;
