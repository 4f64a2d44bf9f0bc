import { ApiError, get } from "../api.js";
import { compact, count, taskOf, whole } from "../format.js";
import { Chart } from "../parts/chart.js";
import { ENDINGS, endingBadge } from "../parts/endings.js";
import { ControlGroup, share } from "../parts/groups.js";
import { Choices, Periods } from "../parts/period.js";
import { cost, dollars, Figures } from "../parts/spend.js";
import { html } from "../ui.js";

/** @typedef {{report: Api.Report | string, groups: Api.KeyGroups[], keys: string[], asked: string, time: number}} Data */
/** @typedef {import("../parts/endings.js").Ending} Ending */

const FRESH_MS = 30_000; // These sums read many runs, so they are not fetched on every poll.
const HEADINGS = ["Runs", "Cost", "Tokens", "Stalls", "Recovered", "Would halt", "Spent after"];
const STALL_HEADINGS = ["Run", "Cost", "Ending", "Tokens", "Key", "Watcher", "Step"];

/** @param {{query: URLSearchParams}} params @param {Data} [previous] */
export async function load({ query }, previous) {
  const asked = String(query);
  if (previous?.asked === asked && performance.now() - previous.time < FRESH_MS) return previous;
  const [report, { keys, policies }] = await Promise.all([
    get("report?{query}", { query }).catch(whyRefused),
    get("policies"),
  ]);
  const hasControl = Object.values(policies).some((policy) => policy.control_group > 0);
  const groups = hasControl ? (await get("groups")).keys : [];
  return { report, groups, keys: keys.map((key) => key.name), asked, time: performance.now() };
}

/** A mistyped period leaves the form on the page. @param {unknown} error */
function whyRefused(error) {
  if (error instanceof ApiError && error.status === 400) return error.message;
  throw error;
}

/** @param {{data: Data, query: URLSearchParams}} props */
export function Page({ data: { report, groups, keys }, query }) {
  const refusal = html`<p class="calm" role="alert">${report}</p>`;
  return html`
    <div class="bar"><h1 tabindex="-1">Report</h1><${Periods} query=${query} /></div>
    <${Choices} key=${String(query)} query=${query} keys=${keys} />
    ${typeof report === "string" ? refusal : html`<${Report} report=${report} query=${query} />`}
    ${groups.length > 0 && html`<${ControlGroup} groups=${groups} />`}`;
}

/** @param {{report: Api.Report, query: URLSearchParams}} props */
function Report({ report, query }) {
  const [since, until] = [report.since, report.until].map((time) =>
    new Date(time * 1000).toISOString().slice(0, 16).replace("T", " "),
  );
  const pending = html`<b class="left">The ledger is still being indexed, so runs are missing.</b>`;
  const period = html`
    <p class="faint">Runs that started from ${since} to ${until} UTC. ${!report.is_complete && pending}</p>`;
  if (!report.groups.length) return html`${period}<p class="calm">No run matches.</p>`;
  return html`
    ${period}
    <${Headlines} total=${report.total} query=${query} />
    <${Charts} report=${report} />
    <${Rows} report=${report} />
    ${report.costliest.length > 0 && html`<${Costliest} stalls=${report.costliest} />`}
    <${Estimates} report=${report} />`;
}

/** Dollars where there are any, and otherwise tokens. @param {{usd: number, tokens: number}} spend */
const amount = ({ usd, tokens }) => (usd > 0 ? dollars(usd) : `${compact(tokens)} tokens`);

/** @param {Api.Sums} sums */
const shareRight = ({ right, wrong }) =>
  right + wrong ? `${Math.round((100 * right) / (right + wrong))}%` : "–";

/** @param {{total: Api.Sums, query: URLSearchParams}} props */
function Headlines({ total, query }) {
  const same = [...query].filter(([name]) => name === "key" || name === "label");
  const toRead = `#/runs?${new URLSearchParams([["would", "halt"], ...same])}`;
  const recovered = `${whole(total.recovered_after_would_halt)} of their stalls then recovered`;
  const reviewer = total.review_usd > 0 ? `, and ${dollars(total.review_usd)} on reviews` : "";
  const tiles = [
    ["Runs", whole(total.runs), `${whole(total.stalled_runs)} stalled`],
    ["Spend", cost(total), `${compact(total.tokens)} tokens${reviewer}`],
    ["Stalls", whole(total.stalls.count), `${amount(total.stalls)} while stalled`],
    ["Would have halted", html`<a href=${toRead}>${whole(total.would_halt.count)}</a>`, recovered],
    ["Spent after that", amount(total.would_halt), `${amount(total.wasted)} of it wasted`],
    [
      "Marked right",
      shareRight(total),
      `${whole(total.right + total.wrong)} of ${count(total.findings, "finding")} marked`,
    ],
  ].map(
    ([title, figure, note]) =>
      html`<div class="panel"><dt>${title}</dt><dd class="figure">${figure}</dd><dd class="faint">${note}</dd></div>`,
  );
  return html`<dl class="tiles" aria-label="Measured">${tiles}</dl>`;
}

/** @param {{report: Api.Report}} props */
function Charts({ report }) {
  const { total } = report;
  const unit = total.usd > 0 ? "usd" : "tokens";
  const spend = [
    {
      title: "other spend",
      tone: "running",
      value: (/** @type {Api.Sums} */ sums) => sums[unit] - sums.would_halt[unit],
    },
    {
      title: "after a would-be halt",
      tone: "halt",
      value: (/** @type {Api.Sums} */ sums) => sums.would_halt[unit],
    },
  ];
  const endings = /** @type {Ending[]} */ (Object.keys(ENDINGS))
    .filter((ending) => ending !== "unjudged" || total.endings.unjudged > 0)
    .map((ending) => ({
      ...ENDINGS[ending],
      note: whole(total.endings[ending]),
      value: (/** @type {Api.Sums} */ sums) => sums.endings[ending],
    }));
  return html`
    <div class="charts">
      <${Chart} title="How stalls ended" report=${report} series=${endings} format=${whole} />
      <${Chart} title=${unit === "usd" ? "Spend" : "Tokens"} report=${report} series=${spend}
        format=${unit === "usd" ? dollars : compact} />
    </div>`;
}

/** @param {{report: Api.Report}} props */
function Rows({ report: { by, groups, more_groups: more } }) {
  const title = by.replace(/^label:/, "");
  /** @param {string} name */
  const link = (name) => {
    const filter = by === "key" ? ["key", name] : ["label", `${title}:${name}`];
    return html`<div class="branch"><a href="#/runs?${new URLSearchParams([filter])}">${name}</a></div>`;
  };
  const rows = groups.map(({ name, sums }) => [
    name ? link(name) : "(none)",
    whole(sums.runs),
    cost(sums),
    whole(sums.tokens),
    whole(sums.stalls.count),
    share(sums.endings.recovered, sums.stalls.count),
    whole(sums.would_halt.count),
    sums.would_halt.count ? amount(sums.would_halt) : "–",
    shareRight(sums),
  ]);
  const headings = [by === "key" ? "Key" : title, ...HEADINGS, "Marked right"];
  return html`
    <section class="panel" aria-label="By ${title}">
      <h2>By ${title}</h2>
      <${Figures} headings=${headings} rows=${rows} />
      ${more > 0 && html`<p class="faint">And ${whole(more)} more, which spent less.</p>`}
    </section>`;
}

/** @param {{stalls: Api.CostlyStall[]}} props */
function Costliest({ stalls }) {
  const rows = stalls.map((stall) => [
    html`<div class="branch"><a href="#/runs/${stall.run}">${taskOf({ id: stall.run, task: stall.task })}</a></div>`,
    stall.unpriced && !stall.usd
      ? "unpriced"
      : `${stall.apportioned ? "≈ " : ""}${dollars(stall.usd)}`,
    endingBadge(stall.ending),
    whole(stall.tokens),
    stall.key,
    `${stall.watcher}${stall.shadow ? " (shadow)" : ""}`,
    whole(stall.step),
  ]);
  return html`
    <section class="panel" aria-label="The costliest stalls">
      <h2>The costliest stalls</h2>
      <${Figures} headings=${STALL_HEADINGS} rows=${rows} />
    </section>`;
}

/** @param {{report: Api.Report}} props */
function Estimates({ report: { total, estimated_saving: saving } }) {
  const estimate = saving
    ? `Going by ${count(saving.sample, "would-be halt")}, they saved about ${amount(saving)}.`
    : "An estimate needs both real and would-be halts in the report.";
  /** @type {[number, string][]} */
  const caveats = [
    [total.unpriced, "Requests with no known price, left out of the dollars"],
    [total.estimated, "Requests with no usage, whose tokens are estimated"],
    [total.stalls.apportioned, "Stalls of an earlier release, costed by their steps"],
  ];
  return html`
    <section class="panel" aria-label="What is estimated">
      <h2>What is estimated</h2>
      <p>
        What a real halt saves cannot be seen. Stalls that were halted:
        ${` ${whole(total.halted_stalls)}. ${estimate}`}
      </p>
      ${caveats.map(([some, words]) => some > 0 && html`<p>${words}: ${whole(some)}.</p>`)}
      <p class="faint">
        Everything else is measured. Spend is wasted from a would-be halt to the end of its stall,
        if that stall never recovered. Under enforcement, a nudge might have ended it sooner.
      </p>
    </section>`;
}
