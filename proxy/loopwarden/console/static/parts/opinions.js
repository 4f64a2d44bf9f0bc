// What the reviewer has said of a run, and the buttons that ask it.

import { post } from "../api.js";
import { h } from "../dom.js";
import { badge, visible } from "../format.js";
import { act, canAct, state } from "../state.js";

const PATIENCE_MS = 600_000; // The reviewer's own timeout normally ends the wait.

/** Inside a step: the explanation, or the button that asks for it. */
export function why(run, entry) {
  if (entry.author !== "model" || entry.ours) return null;
  const { step } = entry;
  const kept = run.opinions.find((one) => one.kind === "why" && one.step === step);
  const shown = kept ? opinion(kept) : button(run, "Why?", "why", { step });
  return shown && h("div.inside", null, shown);
}

export function review(run) {
  const kept = run.opinions.findLast((one) => one.kind === "review");
  const asking = button(run, "Review this run", "review", {});
  if (!kept && !asking) return null;
  return h(
    "section.panel",
    { "aria-label": "Review" },
    h("h2", null, "Review"),
    kept && opinion(kept),
    (!kept || kept.step < run.steps) && asking,
  );
}

function button(run, label, question, body) {
  const name = `asking ${question} ${body.step}`;
  const waiting = Boolean(state.local.get(name));
  const onclick = () =>
    act(name, async () => {
      await post(`runs/${run.id}/${question}`, body, PATIENCE_MS);
    });
  const asking = h("button", { onclick, disabled: waiting }, waiting ? "Asking…" : label);
  return run.can_ask && canAct() && h("div.buttons", null, asking);
}

function opinion({ label, model, step, text, done, went_wrong: wrong, lessons }) {
  const points = (title, all) =>
    all.length > 0 && [
      h("div.label", null, title),
      all.map((point) => h("p", null, `• ${visible(point)}`)),
    ];
  return [
    h("p.faint", null, `${label} (${model}, at step ${step})`),
    done && h("p", null, "Task done: ", badge(done)),
    h("p", null, visible(text)),
    points("What went wrong", wrong),
    points("Lessons", lessons),
  ];
}
