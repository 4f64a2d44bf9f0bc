import { AppContext } from "../actions.js";
import { ago, badge, compact, taskOf, toolName, whole } from "../format.js";
import { html, useContext } from "../ui.js";
import { endingBadge } from "./endings.js";
import { Owner } from "./owner.js";
import { cost } from "./spend.js";

/** Without a task, the run's name is already its title. @param {Api.RunView} run */
const task = (run) => html`
  <a href="#/runs/${run.id}">${taskOf(run)}</a>
  <${Owner} name=${run.task && run.name} facts=${run.facts} />`;

/**
 * The watchers, the most that shadow mode would have done, and how the latest stall ended.
 * @param {Api.RunView} run
 */
const findings = ({ watchers, would, ending }) => [
  ...watchers.map(toolName),
  ...would.slice(-1).map((action) => badge(`would ${action.replace("_", " ")}`, "shadow")),
  ending && endingBadge(ending),
];

/** @type {[heading: string, style: string, cell: (run: Api.RunView) => unknown][]} */
const COLUMNS = [
  ["State", "state", (run) => badge(run.state)],
  ["Task", "task", task],
  ["Key", "key", (run) => run.key],
  ["Findings", "watchers", findings],
  ["Steps", "number steps", (run) => whole(run.steps)],
  ["Tokens", "number tokens", (run) => compact(run.tokens)],
  ["Cost", "number", (run) => cost(run.spend)],
  ["Started", "number started", (run) => ago(run.started)],
  ["Active", "number", (run) => ago(run.updated)],
];

/** @param {Api.RunView} run */
const cells = (run) => COLUMNS.map(([, style, cell]) => html`<td class=${style}>${cell(run)}</td>`);

/** A run's row, and those of its side requests. @param {Api.RunView} run */
const rows = (run) =>
  [run, ...run.side_requests].map(
    (one) => html`<tr key=${one.id} class=${one === run ? null : "side"}>${cells(one)}</tr>`,
  );

/** @param {{runs: Api.RunView[]}} props */
export const RunTable = ({ runs }) => html`
  <div class="panel flush">
    <table class="runs">
      <thead>
        <tr>${COLUMNS.map(([title, style]) => html`<th class=${style} scope="col">${title}</th>`)}</tr>
      </thead>
      <tbody>${runs.flatMap(rows)}</tbody>
    </table>
  </div>`;

export function NoRuns() {
  const { agentsUrl } = useContext(AppContext);
  return html`
    <div class="panel empty">
      <h2>No runs yet</h2>
      <p>Point an agent at the agents' port:</p>
      <pre>${`export OPENAI_BASE_URL=${agentsUrl}/v1\nexport ANTHROPIC_BASE_URL=${agentsUrl}`}</pre>
      <p class="faint">Its run appears here with its first reply from the model.</p>
    </div>`;
}
