import { now } from "./api.js";
import { h } from "./dom.js";

const COMPACT = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 });
const HIDDEN = /[\0-\x08\v\f\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]/g;

export const compact = (number) => COMPACT.format(number);
export const count = (n, noun) => `${n.toLocaleString("en")} ${noun}${n === 1 ? "" : "s"}`;

/** Spells out the characters that could hide or reorder what a person is asked to approve. */
export const visible = (text) =>
  text.replace(HIDDEN, (one) => `\\u${one.charCodeAt(0).toString(16).padStart(4, "0")}`);

export function duration(seconds) {
  const whole = Math.max(0, Math.round(seconds));
  if (whole < 60) return `${whole} s`;
  if (whole < 600) return `${Math.floor(whole / 60)} min ${whole % 60} s`;
  if (whole < 7200) return `${Math.floor(whole / 60)} min`;
  return whole < 172_800 ? `${Math.floor(whole / 3600)} h` : `${Math.floor(whole / 86_400)} d`;
}

export function ago(time) {
  const date = new Date(time * 1000);
  const seconds = now() - time;
  const rough = seconds < 60 ? duration(seconds) : duration(seconds).split(" ", 2).join(" ");
  return h("time", { datetime: date.toISOString(), title: date.toString() }, `${rough} ago`);
}

/** One of our sentences, in which tools' names are in backticks. */
export const sentence = (text) =>
  visible(text)
    .split(/`([^`]*)`/)
    .map((part, index) => (index % 2 ? h("code", null, part) : part));

export const badge = (text, tone = text) => h("span.badge", { "data-tone": tone }, text);
export const block = (text) => h("pre", { tabindex: 0 }, visible(text));
export const toolName = (tool) => h("code.tool", null, visible(tool) || "text action");

export const taskOf = (run) =>
  run.task ? visible(run.task) : h("span.faint", null, run.name || `Run ${run.run ?? run.id}`);

export const facts = (pairs) =>
  h(
    "dl.facts",
    null,
    pairs.map((pair) => pair && h("div", null, h("dt", null, pair[0]), h("dd", null, pair[1]))),
  );

export const heading = (...content) => h("h1", { tabindex: -1 }, content);
