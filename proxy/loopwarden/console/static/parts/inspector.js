// The inside of a hold: its calls and results, editing a result, and the model's next action.

import { useAction, useCanAct } from "../actions.js";
import { post } from "../api.js";
import { badge, block, toolName } from "../format.js";
import { html, useLayoutEffect, useRef } from "../ui.js";
import { Arguments } from "./arguments.js";

/** @param {{call: Api.CallView & {fields?: Api.ArgumentField[]}, children?: unknown}} props */
export const Call = ({ call, children }) => html`
  <div class="call">
    ${toolName(call.tool)}<${Arguments} text=${call.arguments} fields=${call.fields} />${children}
  </div>`;

/** @param {{hold: Api.HoldView, isPaused: boolean, editing: number | null, onEdit: Function}} props */
export function HoldCalls({ hold, isPaused, editing, onEdit }) {
  const canEdit = useCanAct() && !hold.decision;
  if (!hold.shown.length) return null;
  /** @param {Api.HoldCall} call @param {number} index */
  function result(call, index) {
    if (call.result === null) return null;
    if (editing === index)
      return html`<${Editor} hold=${hold} index=${index} onClose=${() => onEdit(null)} />`;
    return html`
      <div class="result">
        <div class="label">
          Result${call.edited && badge("edited", "notify")}
          ${canEdit && html`<button class="quiet" onClick=${() => onEdit(index)}>Edit result</button>`}
        </div>
        ${block(call.result)}
      </div>`;
  }
  const { length } = hold.shown;
  const several = length > 1 ? ` ${length} calls, all or none` : "";
  const wanted = `The model ${hold.decision ? "wanted" : "wants"} to run${several}`;
  return html`
    <details open=${isPaused || hold.kind === "tool"}>
      <summary>${hold.kind === "tool" ? wanted : "Latest result"}</summary>
      ${hold.shown.map((call, index) => html`<${Call} call=${call}>${result(call, index)}<//>`)}
    </details>`;
}

/** @param {{hold: Api.HoldView, index: number, onClose: () => void}} props */
function Editor({ hold, index, onClose }) {
  const { submit } = useAction();
  const field = useRef(/** @type {HTMLElement | null} */ (null));
  useLayoutEffect(() => field.current?.focus(), []);
  /** @param {FormData} fields */
  async function save(fields) {
    await post("holds/{id}/result", { id: hold.id }, { call: index, text: fields.get("text") });
    onClose();
    return "The model will see your result from now on.";
  }
  return html`
    <form class="result" onSubmit=${submit(save)}
      onKeyDown=${(/** @type {KeyboardEvent} */ event) => event.key === "Escape" && onClose()}>
      <textarea name="text" rows="6" aria-label="Result" ref=${field}
        defaultValue=${hold.shown[index].result} />
      <div class="buttons">
        <button class="primary">Save result</button>
        <button type="button" onClick=${onClose}>Cancel</button>
      </div>
    </form>`;
}

/** @param {{hold: Api.HoldView, disabled: boolean}} props */
export function PreviewButton({ hold, disabled }) {
  const { busy, act } = useAction();
  async function ask() {
    const { preview, decided } = await post("holds/{id}/preview", { id: hold.id });
    if (preview || decided) return;
    return "The model has not answered yet. Its reply will appear on the card.";
  }
  const label = busy ? "Asking the model…" : "Preview";
  return html`<button onClick=${() => act(ask)} disabled=${disabled}>${label}</button>`;
}

/** @param {{hold: Api.HoldView}} props */
export function Preview({ hold: { preview, decision } }) {
  if (!preview) return null;
  const { error, text, calls } = preview;
  return html`
    <section class="preview" aria-label="Preview">
      <div class="label">${error ? "No preview" : "The model's next action"}</div>
      ${(error || text) && block(error || text)}
      ${calls.map((call) => html`<${Call} call=${call} />`)}
      ${!error && !decision && html`<p class="faint">Nothing has run. Going on uses this reply.</p>`}
    </section>`;
}
