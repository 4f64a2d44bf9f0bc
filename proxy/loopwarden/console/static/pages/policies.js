import { get } from "../api.js";
import { h } from "../dom.js";
import { badge, count, facts, heading } from "../format.js";

export const title = "Policies";
export const section = "policies";

export const load = () => get("policies");

export function view({ keys, policies, built_in: builtIn, transcripts }) {
  const kept = { none: "No text is", excerpts: "Excerpts are", all: "All text is" }[
    transcripts.keep
  ];
  const time = transcripts.keep === "none" ? "" : `, for ${count(transcripts.days, "day")}`;
  const users = Map.groupBy(keys, (key) => key.policy);
  const panel = (name) => policyPanel(name, policies[name], users.get(name) ?? [], builtIn);
  const unused = Object.keys(policies).filter((name) => !users.has(name));
  return [
    heading(title),
    h("p.faint", null, `These are in force now. ${kept} kept for people to read${time}.`),
    [...users.keys()].map(panel),
    unused.length > 0 &&
      h(
        "details",
        null,
        h("summary", null, `No key uses ${unused.join(", ")}`),
        h("div.page", null, unused.map(panel)),
      ),
  ];
}

function policyPanel(name, policy, keys, builtIn) {
  const keyLink = (key) =>
    h(
      "a",
      {
        href: `#/runs?${new URLSearchParams({ key: key.name })}`,
        title: `Upstream: ${key.upstream}`,
      },
      key.name === "unknown" ? "unlisted keys" : key.name,
    );
  const watching = Object.entries(policy.watchers)
    .filter(([, watcher]) => watcher.enabled && policy.mode !== "off")
    .map(([name, watcher]) => h("code.tool", null, `${name} → ${watcher.action}`));
  const usual = new Map(leaves(builtIn));
  const all = leaves(policy);
  const changed = all.filter(([path, value]) => usual.get(path) !== value);
  return h(
    "section.panel",
    { key: name, "aria-label": name },
    h("header", null, h("h2", null, name), badge(policy.mode)),
    facts([
      ["Keys", keys.length ? keys.map(keyLink) : "None"],
      ["Watchers", watching.length ? watching : "None"],
    ]),
    changed.length > 0 && [
      h("div.label", null, "Changed from the built-in policy"),
      table(changed),
    ],
    h("details", null, h("summary", null, "Every setting"), table(all)),
  );
}

/** Each setting's dotted path, and its value as JSON. */
function leaves(section, path = "") {
  return Object.entries(section).flatMap(([name, value]) =>
    value?.constructor === Object
      ? leaves(value, `${path}${name}.`)
      : [[path + name, JSON.stringify(value, withoutBlanks)]],
  );
}

const withoutBlanks = (name, value) =>
  name && (value === null || value === "") ? undefined : value;

function table(settings) {
  const row = ([path, value]) =>
    h("tr", null, h("th", { scope: "row" }, path), h("td", null, value));
  return h("table.settings", null, h("tbody", null, settings.map(row)));
}
