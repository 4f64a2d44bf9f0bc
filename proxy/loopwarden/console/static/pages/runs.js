import { get } from "../api.js";
import { h } from "../dom.js";
import { heading } from "../format.js";
import { firstSteps, runTable } from "../parts/run-table.js";

export const title = "Runs";
export const section = "runs";

const STATES = ["running", "nudged", "held", "halted", "answered"];
const BESIDES_WATCHERS = ["breakpoint", "person", "tools"];

export async function load({ query }) {
  return Object.assign({}, ...(await Promise.all([get(`runs?${query}`), get("policies")])));
}

/** The address of this page with some of its query changed. */
function address(query, changes) {
  const pairs = Object.entries({ ...Object.fromEntries(query), ...changes });
  return `#/runs?${new URLSearchParams(pairs.filter(([, value]) => value))}`;
}

function filter(query, label, name, values) {
  const chosen = query.get(name) ?? "";
  const onchange = ({ target }) => {
    location.hash = address(query, { [name]: target.value, cursor: null });
  };
  const options = [...new Set(["", ...values, chosen])].map((value) =>
    h(
      "option",
      { key: `${value === chosen} ${value}`, value, selected: value === chosen },
      value || "Any",
    ),
  );
  return h("label", null, label, h("select", { onchange }, options));
}

export function view({ runs, next, keys, built_in: builtIn }, { query }) {
  const watchers = [...Object.keys(builtIn.watchers), ...BESIDES_WATCHERS].sort();
  const none = h(
    "p.calm",
    null,
    "No run matches. ",
    h("a", { href: "#/runs" }, "Clear the filters"),
  );
  return [
    h(
      "div.bar",
      null,
      heading(title),
      h(
        "div.filters",
        null,
        filter(
          query,
          "Key",
          "key",
          keys.map((key) => key.name),
        ),
        filter(query, "State", "state", STATES),
        filter(query, "Watcher", "watcher", watchers),
      ),
    ),
    runs.length ? runTable(runs) : query.size ? none : firstSteps(),
    h(
      "nav.pager",
      { "aria-label": "More runs" },
      query.has("cursor") && h("a", { href: address(query, { cursor: null }) }, "Latest"),
      next &&
        h("a", { href: address(query, { cursor: next }), onclick: () => scrollTo(0, 0) }, "Older"),
    ),
  ];
}
