// Money as far as it is known, and a run's family with its total.

import { h } from "../dom.js";
import { badge, compact, count, taskOf } from "../format.js";

const USD = { style: "currency", currency: "USD" };
const CENTS = new Intl.NumberFormat("en", USD);
const FRACTIONS = new Intl.NumberFormat("en", { ...USD, maximumSignificantDigits: 2 });
const DEEPEST_INDENT = 8;

export const dollars = (usd) => (usd > 0 && usd < 0.01 ? FRACTIONS : CENTS).format(usd);

const mark = (word, tone, title) => h("span", { title }, badge(word, tone));

/** A model with no known price is never shown as free. */
export function cost({ usd, requests, unpriced, estimated }) {
  const of = (some) => `${some.toLocaleString("en")} of ${count(requests, "request")}`;
  return h(
    "span.cost",
    null,
    estimated > 0 && mark("estimated", "shadow", `${of(estimated)} reported no usage`),
    unpriced > 0 && mark("unpriced", "nudge", `${of(unpriced)} had no known price`),
    (!unpriced || usd > 0) && h("span", null, unpriced > 0 && "≥ ", dollars(usd)),
  );
}

export function reviewerCost({ review_usd: usd, review_tokens: tokens }) {
  return tokens > 0 && [usd > 0 && `${dollars(usd)} for `, `${compact(tokens)} tokens`];
}

/** The first cell of each row names it, and the others are figures. */
export function figures(headings, rows, total) {
  const row = ([name, ...cells]) =>
    h(
      "tr",
      null,
      h("th", { scope: "row" }, name),
      cells.map((cell) => h("td", null, cell)),
    );
  const head = h(
    "tr",
    null,
    headings.map((title) => h("th", { scope: "col" }, title)),
  );
  return h(
    "div.figures",
    null,
    h(
      "table",
      null,
      h("thead", null, head),
      h("tbody", null, rows.map(row)),
      total && h("tfoot", null, row(total)),
    ),
  );
}

export function family({ runs, total, truncated }) {
  if (runs.length < 2) return null;
  const sums = (spend) => [
    compact(spend.input + spend.output),
    cost(spend),
    reviewerCost(spend) || "–",
  ];
  const name = (run) => {
    const depth = Math.min(DEEPEST_INDENT, run.depth - runs[0].depth);
    const link = h("a", { href: `#/runs/${run.id}` }, taskOf(run));
    if (!depth) return "This run";
    return h(
      "div.branch",
      null,
      Array.from({ length: depth }, () => h("span.indent")),
      link,
    );
  };
  return h(
    "section.panel",
    { "aria-label": "Sub-agents" },
    h("h2", null, "Sub-agents"),
    figures(
      ["Run", "State", "Tokens", "Cost", "Reviewer"],
      runs.map((run) => [name(run), badge(run.state), ...sums(run.spend)]),
      [`Total of ${truncated ? "the first " : ""}${count(runs.length, "run")}`, "", ...sums(total)],
    ),
  );
}
