import { h } from "../dom.js";
import { ago, badge, compact, taskOf } from "../format.js";
import { cost } from "./spend.js";

// Each is a heading, a class and a cell.
const COLUMNS = [
  ["State", "state", (run) => badge(run.state)],
  ["Task", "task", (run) => h("a", { href: `#/runs/${run.id}` }, taskOf(run))],
  ["Key", "key", (run) => run.key],
  ["Findings", "watchers", (run) => run.watchers.map((name) => h("code.tool", null, name))],
  ["Steps", "number steps", (run) => run.steps.toLocaleString("en")],
  ["Tokens", "number tokens", (run) => compact(run.tokens)],
  ["Cost", "number", (run) => cost(run.spend)],
  ["Started", "number started", (run) => ago(run.started)],
  ["Active", "number", (run) => ago(run.updated)],
];

export function runTable(runs) {
  const headings = COLUMNS.map(([title, name]) => h("th", { class: name, scope: "col" }, title));
  const cells = (run) => COLUMNS.map(([, name, cell]) => h("td", { class: name }, cell(run)));
  const rows = runs.map((run) => h("tr", { key: run.id }, cells(run)));
  const table = h(
    "table.runs",
    null,
    h("thead", null, h("tr", null, headings)),
    h("tbody", null, rows),
  );
  return h("div.panel.flush", null, table);
}

export const firstSteps = () =>
  h(
    "div.panel.empty",
    null,
    h("h2", null, "No runs yet"),
    h("p", null, "Point an agent at the agents' port, 4100 unless you chose another:"),
    h("pre", null, "export OPENAI_BASE_URL=http://127.0.0.1:4100/v1\n", [
      "export ANTHROPIC_BASE_URL=http://127.0.0.1:4100",
    ]),
    h("p.faint", null, "Its run appears here with its first reply from the model."),
  );
