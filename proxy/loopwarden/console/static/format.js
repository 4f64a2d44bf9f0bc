// Numbers, times and text as the pages show them.

import { now } from "./api.js";
import { html } from "./ui.js";

const COMPACT = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 });
const HIDDEN = /(?![\t\n\r])[\p{Cc}\u202a-\u202e\u2066-\u2069]/gu;

export const compact = COMPACT.format;
export const whole = new Intl.NumberFormat("en").format;

/** @param {number} n @param {string} noun */
export const count = (n, noun) => `${whole(n)} ${noun}${n === 1 ? "" : "s"}`;

/** Escapes characters that could hide or reorder what a person approves. @param {string} text */
export const visible = (text) =>
  text.replace(HIDDEN, (one) => `\\u${one.charCodeAt(0).toString(16).padStart(4, "0")}`);

/** @param {number} exactSeconds */
export function duration(exactSeconds) {
  const seconds = Math.max(0, Math.round(exactSeconds));
  if (seconds < 60) return `${seconds} s`;
  if (seconds < 600) return `${Math.floor(seconds / 60)} min ${seconds % 60} s`;
  if (seconds < 7200) return `${Math.floor(seconds / 60)} min`;
  if (seconds < 172_800) return `${Math.floor(seconds / 3600)} h`;
  return `${Math.floor(seconds / 86_400)} d`;
}

/** @param {number} time */
export function ago(time) {
  const date = new Date(time * 1000);
  const rough = duration(now() - time).replace(/ min .*/, " min");
  return html`<time datetime=${date.toISOString()} title=${date.toString()}>${rough} ago</time>`;
}

/** Shows one of our sentences, in which tools' names are in backticks. @param {string} text */
export const sentence = (text) =>
  visible(text)
    .split(/`([^`]*)`/)
    .map((part, index) => (index % 2 ? html`<code>${part}</code>` : part));

/** @param {string} text */
export const badge = (text, tone = text) =>
  html`<span class="badge" data-tone=${tone}>${text}</span>`;

/** @param {string} text */
export const block = (text) => html`<pre tabindex="0">${visible(text)}</pre>`;

/** @param {string} tool */
export const toolName = (tool) => html`<code class="tool">${visible(tool) || "text action"}</code>`;

/** @param {{id: string, task: string, name?: string}} run */
export const taskOf = ({ id, task, name }) =>
  task ? visible(task) : html`<span class="faint">${name || `Run ${id}`}</span>`;

/** @param {string} key */
export const runsOfKey = (key) => `#/runs?${new URLSearchParams({ key })}`;

/** @param {{label: string, children: unknown}} props */
export const Fact = ({ label, children }) => html`<div><dt>${label}</dt><dd>${children}</dd></div>`;
