import { get } from "../api.js";
import { h } from "../dom.js";
import { ago, badge, compact, facts, heading, taskOf } from "../format.js";
import { card } from "../parts/card.js";
import { commands, settings } from "../parts/controls.js";
import { cost, family, reviewerCost } from "../parts/spend.js";
import { review } from "../parts/opinions.js";
import { timeline } from "../parts/timeline.js";
import { canAct } from "../state.js";

export const title = "Run";
export const section = "runs";

export async function load({ id }) {
  const [run, tree] = await Promise.all([get(`runs/${id}`), get(`runs/${id}/tree`)]);
  return { ...run, tree };
}

/** A hold that the address names is shown even once it is decided. */
export function view(run, { id }) {
  const all = [...run.holds, ...run.cards];
  const open = all.filter((hold) => !hold.decision);
  const shown = open.length ? open : all.filter((hold) => hold.id === id);
  const mode = run.settings.mode;
  return [
    h("div.clamp", null, heading(taskOf(run))),
    facts([
      ["State", badge(run.state)],
      ["Key", h("a", { href: `#/runs?${new URLSearchParams({ key: run.key })}` }, run.key)],
      ["Policy", [h("a", { href: "#/policies" }, run.policy), mode !== "enforce" && badge(mode)]],
      ["Steps", run.steps.toLocaleString("en")],
      ["Tokens", compact(run.tokens)],
      ["Cost", cost(run.spend)],
      run.spend.review_tokens > 0 && ["Reviewer", reviewerCost(run.spend)],
      run.group === "control" && ["Group", badge("control", "shadow")],
      run.parent && ["Parent", h("a", { href: `#/runs/${run.parent}` }, run.parent)],
      ["Started", ago(run.started)],
      ["Active", ago(run.updated)],
      ["Run", h("code", null, run.id)],
    ]),
    h(
      "div.columns",
      null,
      h(
        "div.page",
        null,
        h(
          "div.cards",
          null,
          shown.map((hold) => card(hold, { withTask: false })),
        ),
        run.tree && family(run.tree),
        h("section.panel", null, h("h2", null, "Timeline"), timeline(run)),
        review(run),
      ),
      canAct() && h("aside.page", null, commands(run), settings(run)),
    ),
  ];
}
