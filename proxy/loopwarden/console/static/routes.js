// Which page each address shows.

import * as home from "./pages/home.js";
import * as policies from "./pages/policies.js";
import * as report from "./pages/report.js";
import * as run from "./pages/run.js";
import * as runs from "./pages/runs.js";

/** @typedef {{id: string, query: URLSearchParams}} Params */
/** @typedef {{load: (params: Params, previous: any) => Promise<unknown>, Page: unknown}} Page */
/** @typedef {ReturnType<typeof routeOf>} Route */

/** @type {[pattern: RegExp, title: string, section: string, page: Page][]} */
const PAGES = [
  [/^\/$/, "Needs you", "#/", home],
  [/^\/holds\/([\w-]+)$/, "Hold", "#/", { ...run, load: run.loadByHold }],
  [/^\/runs\/(.+)$/, "Run", "#/runs", run],
  [/^\/runs$/, "Runs", "#/runs", runs],
  [/^\/(?:report|spend)$/, "Report", "#/report", report],
  [/^\/policies$/, "Policies", "#/policies", policies],
];

/** @param {string} hash */
export function routeOf(hash) {
  const [path, query] = hash.slice(1).split("?");
  const [pattern, title, section, page] = PAGES.find(([one]) => one.test(path)) ?? PAGES[0];
  // It may be a run's name, which the API takes as one part of a path.
  const id = (pattern.exec(path)?.[1] ?? "").replace(/[/\\#]/g, encodeURIComponent);
  const token = new URLSearchParams(path).get("token"); // From the sign-in link.
  return { ...page, title, section, path, id, token, query: new URLSearchParams(query) };
}
