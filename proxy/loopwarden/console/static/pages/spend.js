import { get } from "../api.js";
import { h } from "../dom.js";
import { compact, heading } from "../format.js";
import { cost, figures, reviewerCost } from "../parts/spend.js";
import { state } from "../state.js";

export const title = "Spend";
export const section = "spend";

const KEPT_MS = 10_000; // These sums read many runs, so they are not asked for on every poll.
const SIDES = { treated: "Supervised", control: "Control" };

export async function load() {
  const kept = state.local.get("spend");
  if (kept && performance.now() - kept.time < KEPT_MS) return kept;
  const [today, groups] = await Promise.all([get("spend"), get("groups")]);
  const loaded = { today: today.keys, groups: groups.keys, time: performance.now() };
  state.local.set("spend", loaded);
  return loaded;
}

const whole = (number) => number.toLocaleString("en");
const share = (part, all) => (all ? `${whole(part)} (${Math.round((100 * part) / all)}%)` : "–");

function keyRow({ key, spend }) {
  return [
    h("a", { href: `#/runs?${new URLSearchParams({ key })}` }, key),
    cost(spend),
    reviewerCost(spend) || "–",
    whole(spend.requests),
    whole(spend.tool_calls),
    compact(spend.tokens),
    compact(spend.cached),
  ];
}

function sideRow(name, { runs, stalled, ended, after_stall: after }) {
  const each = stalled
    ? [compact(after.tokens / stalled), cost({ ...after, usd: after.usd / stalled })]
    : ["–", "–"];
  return [name, whole(runs), share(stalled, runs), share(ended, stalled), ...each];
}

export function view({ today, groups }) {
  const sides = groups.flatMap((row) =>
    Object.entries(SIDES).map(([side, name]) => sideRow(`${row.key}: ${name}`, row[side])),
  );
  return [
    heading(title),
    h(
      "section.panel",
      { "aria-label": "Today" },
      h("h2", null, "Today, by key"),
      h("p.faint", null, "Since midnight UTC. The reviewer's cost is not part of the agents'."),
      today.length
        ? figures(
            ["Key", "Cost", "Reviewer", "Requests", "Tool calls", "Tokens", "Cached"],
            today.map(keyRow),
          )
        : h("p.calm", null, "Nothing has been spent today."),
    ),
    h(
      "section.panel",
      { "aria-label": "Control group" },
      h("h2", null, "Control group"),
      h(
        "p.faint",
        null,
        "Control runs get no nudge or halt for a stall. Spend is the mean of the runs that stalled, ",
        "from their first stall on. A few stalls say little.",
      ),
      sides.length
        ? figures(["Group", "Runs", "Stalled", "Stall ended", "Tokens after", "Cost after"], sides)
        : h(
            "p.calm",
            null,
            "Set a policy's ",
            h("code", null, "control_group"),
            " to compare runs.",
          ),
    ),
  ];
}
