// The inside of a hold: its calls and results, editing a result, and the model's next action.

import { post } from "../api.js";
import { h } from "../dom.js";
import { badge, block, toolName } from "../format.js";
import { act, canAct, set, state } from "../state.js";

const editing = (hold) => `editing ${hold.id}`;
export const isEditing = (hold) => state.local.get(editing(hold)) != null;

export function shownCalls(hold, open) {
  if (!hold.shown.length) return null;
  const title = hold.kind === "tool" ? "The model wants to run" : "Latest result";
  const calls = hold.shown.map((call, index) => shownCall(call, result(hold, call, index)));
  return h("details", { open }, h("summary", null, title), calls);
}

export const shownCall = (call, ...rest) =>
  h("div.call", null, toolName(call.tool), call.arguments && block(call.arguments), rest);

function result(hold, call, index) {
  if (call.result === null) return null;
  if (state.local.get(editing(hold)) === index) return editor(hold, call, index);
  const onclick = ({ target }) => {
    const holder = target.closest(".call");
    set(editing(hold), index);
    holder.querySelector("textarea").focus();
  };
  return h(
    "div.result",
    null,
    h(
      "div.label",
      null,
      "Result",
      call.edited && badge("edited", "notify"),
      canAct() && !hold.decision && h("button.quiet", { onclick }, "Edit result"),
    ),
    block(call.result),
  );
}

function editor(hold, call, index) {
  const close = () => set(editing(hold), null);
  const onsubmit = (event) => {
    event.preventDefault();
    const text = event.target.elements.text.value;
    act(`saving ${hold.id}`, async () => {
      await post(`holds/${hold.id}/result`, { call: index, text });
      close();
      return "The model will see your result from now on.";
    });
  };
  return h(
    "form.result",
    { onsubmit, onkeydown: (event) => void (event.key === "Escape" && close()) },
    h("textarea", { name: "text", rows: 6, "aria-label": "Result" }, call.result),
    h(
      "div.buttons",
      null,
      h("button.primary", null, "Save result"),
      h("button", { type: "button", onclick: close }, "Cancel"),
    ),
  );
}

export function previewButton(hold) {
  const name = `previewing ${hold.id}`;
  const onclick = () =>
    act(name, async () => {
      const { preview } = await post(`holds/${hold.id}/preview`);
      return !preview && "The model has not answered yet. Its reply will appear on the card.";
    });
  const label = state.local.get(name) ? "Asking the model…" : "Preview";
  return h("button", { type: "button", onclick, disabled: isEditing(hold) }, label);
}

export function preview({ preview: next, decision }) {
  if (!next) return null;
  return h(
    "section.preview",
    { "aria-label": "Preview" },
    h("div.label", null, next.error ? "No preview" : "The model's next action"),
    (next.error || next.text) && block(next.error || next.text),
    next.calls.map((call) => shownCall(call)),
    !next.error && !decision && h("p.faint", null, "Nothing has run. Going on uses this reply."),
  );
}
