import { get } from "../api.js";
import { h } from "../dom.js";
import { heading } from "../format.js";
import { card } from "../parts/card.js";
import { firstSteps, runTable } from "../parts/run-table.js";

export const title = "Needs you";
export const section = "home";

export async function load({ open }) {
  return Object.assign({}, ...(await Promise.all([open, get("runs?limit=8")])));
}

export function view({ holds, cards, runs }) {
  const all = [...holds, ...cards];
  return [
    heading(title),
    h(
      "div.cards",
      null,
      all.map((hold) => card(hold)),
    ),
    !all.length &&
      h("p.calm", null, "Nothing waits for you. Check-ins, approvals and breakpoints appear here."),
    runs.length
      ? [
          h("div.bar", null, h("h2", null, "Latest runs"), h("a", { href: "#/runs" }, "All runs")),
          runTable(runs),
        ]
      : firstSteps(),
  ];
}
