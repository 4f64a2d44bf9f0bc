// Marking a finding right or wrong, and the lines of policy that would excuse a wrong one.

import { useAction, useCanAct } from "../actions.js";
import { get, post } from "../api.js";
import { block, visible } from "../format.js";
import { html, useEffect, useState } from "../ui.js";

const MARKS = { right: "Right", wrong: "Wrong" };

/** @param {{run: string, finding: Api.FindingView}} props */
export function Marks({ run, finding }) {
  const canAct = useCanAct();
  const { busy, act } = useAction();
  const place = { id: run, finding: finding.id };
  const buttons = Object.entries(MARKS).map(([mark, label]) => {
    const isChosen = finding.mark === mark;
    const choose = () =>
      post("runs/{id}/findings/{finding}", place, { mark: isChosen ? null : mark });
    return html`<button aria-pressed=${isChosen} aria-busy=${busy} onClick=${() => act(choose)}>${label}</button>`;
  });
  const words = finding.mark
    ? `Marked ${finding.mark} by ${finding.marked_by}`
    : "Was this finding right?";
  if (!canAct && !finding.mark) return null;
  return html`
    <div class="marking" role="group" aria-label="Was this finding right?">
      <span class="faint">${words}</span>${canAct && buttons}
    </div>
    ${finding.mark === "wrong" && html`<${Excuses} ...${place} />`}`;
}

/** @param {{id: string, finding: string}} props */
function Excuses({ id, finding }) {
  const [offer, setOffer] = useState(/** @type {Api.ExcuseList | null} */ (null));
  useEffect(() => {
    get("runs/{id}/findings/{finding}/excuses", { id, finding }).then(setOffer, (error) =>
      setOffer({ advice: error.message, excuses: [] }),
    );
  }, [id, finding]);
  const excuses = offer?.excuses.map((one) => html`<p>${one.meaning}</p>${block(one.yaml)}`);
  return html`
    <div class="excuses">
      <p class="faint">${visible(offer?.advice ?? "Trying settings on this run…")}</p>
      ${excuses}
    </div>`;
}
