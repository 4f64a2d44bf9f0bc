// One run, step by step. Steps that are alike share a colour, here and in the strip above.

import { useAction } from "../actions.js";
import { get } from "../api.js";
import { badge, block, count, sentence, toolName, visible } from "../format.js";
import { html, useState } from "../ui.js";
import { EventRow, eventsOf } from "./events.js";
import { isStep, itemsOf, withHues } from "./folding.js";
import { Call } from "./inspector.js";
import { Why } from "./opinions.js";

/** @typedef {import("./folding.js").Row} Row */

const ROWS_AT_FIRST = 30;
const MORE_ROWS = 250;
const MOST_CELLS = 240;
const AUTHORS = { person: "Person", framework: "Framework", compaction: "Summary", tool: "Tool" };

/** @param {{run: Api.RunDetail}} props */
export function Timeline({ run }) {
  const steps = withHues(run.timeline);
  const events = eventsOf(run);
  const items = itemsOf(steps, events);
  const mostHidden = Math.max(0, items.length - ROWS_AT_FIRST);
  const [start, setStart] = useState(mostHidden); // Rows stay on the page as the run grows.
  const hidden = Math.min(start, mostHidden);
  const rows = items.slice(hidden).map(({ key, event, nudge = "", revision, entries }) => {
    if (event) return html`<${EventRow} key=${key} run=${run.id} event=${event} />`;
    if (revision) return html`<li key=${key} class="told">${revision}</li>`;
    if (!entries) return html`<${NudgeRow} key=${key} text=${nudge} />`;
    if (entries.length > 1) return html`<${Fold} key=${key} run=${run} entries=${entries} />`;
    return html`<${Entry} key=${key} run=${run} entry=${entries[0]} />`;
  });
  const earlier = () => setStart(Math.max(0, hidden - MORE_ROWS));
  return html`
    <${Strip} steps=${steps.filter(isStep)} events=${events} />
    ${hidden > 0 && html`<button class="earlier" onClick=${earlier}>Show earlier (${hidden} more)</button>`}
    <ol class="timeline">${rows}${run.answer && html`<${Answer} text=${run.answer.text} />`}</ol>`;
}

/** @param {{text: string}} props */
const Answer = ({ text }) => html`
  <li class="final" data-tone="running" aria-label="Final answer">
    <header>${badge("Final answer", "running")}</header>
    <p>${visible(text)}</p>
  </li>`;

/**
 * The whole run at a glance. In a long one, a cell stands for several steps.
 * @param {{steps: Row[], events: import("./events.js").RunEvent[]}} props
 */
function Strip({ steps, events }) {
  if (steps.length < 2) return null;
  const size = Math.ceil(steps.length / MOST_CELLS);
  const tones = new Map(events.map((event) => [event.at, event.tone]));
  const cells = [...Map.groupBy(steps, (_, index) => Math.floor(index / size)).values()].map(
    (cell) => html`
      <span title="Step ${cell[0].step}" data-hue=${cell.find((one) => one.hue !== undefined)?.hue}
        data-tone=${cell.map((step) => tones.get(step.at)).findLast(Boolean)} />`,
  );
  const repeats = steps.filter((step) => step.times > 1).length;
  const label = `${count(steps.length, "step")}, ${count(repeats, "repeat")}`;
  return html`
    <figure>
      <div class="strip" role="img" aria-label=${label}>${cells}</div>
      <figcaption class="faint">${label}. Steps of one colour are alike; a dot marks an event.</figcaption>
    </figure>`;
}

/** @param {{run: Api.RunDetail, entries: Row[]}} props */
function Fold({ run, entries }) {
  const [open, setOpen] = useState(false);
  const kinds = [...Map.groupBy(entries, (entry) => entry.first).values()];
  const title =
    kinds.length > 1 ? `A cycle of ${kinds.length} steps` : "The same step, again and again";
  const lines = kinds.map(
    (alike) => html`
      <span class="line" data-hue=${alike[0].hue}>
        <span class="times">×${alike.length}</span><${Summary} entry=${alike.at(-1)} />
      </span>`,
  );
  const rows = entries.map((one) => html`<${Entry} key=${one.at} run=${run} entry=${one} />`);
  return html`
    <li class="fold" data-hue=${entries[0].hue}>
      <button class="summary" onClick=${() => setOpen(!open)} aria-expanded=${open}>
        <span class="number">${entries[0].step}–${entries.at(-1)?.step}</span>
        <span class="gist"><span class="label">${title}</span>${lines}</span>
        <span class="marks">${entries.some((one) => one.evidence) && badge("evidence", "nudge")}</span>
      </button>
      ${open && html`<ol>${rows}</ol>`}
    </li>`;
}

/** @param {{run: Api.RunDetail, entry: Row}} props */
function Entry({ run, entry }) {
  const { act } = useAction();
  const [open, setOpen] = useState(false);
  const [uncut, setUncut] = useState(/** @type {Api.EntryView | null} */ (null));
  function toggle() {
    setOpen(!open);
    if (open || !entry.cut) return;
    act(() => get("runs/{id}/timeline/{at}", { id: run.id, at: entry.at }).then(setUncut));
  }
  return html`
    <li class="entry ${isStep(entry) ? "" : "prompt"}" data-hue=${entry.hue}>
      <button class="summary" onClick=${toggle} aria-expanded=${open}>
        <span class="number">${entry.author === "model" ? entry.step : AUTHORS[entry.author]}</span>
        <span class="gist"><${Summary} entry=${entry} /></span>
        <span class="marks">
          ${entry.times > 1 && badge(`as step ${entry.first}`)}
          ${entry.edited && badge("result edited", "notify")}
          ${entry.evidence && badge("evidence", "nudge")}
        </span>
      </button>
      ${open && html`<${Details} entry=${uncut ?? entry} />`}
      ${open && entry.author === "model" && !entry.ours && html`<${Why} run=${run} step=${entry.step} />`}
    </li>`;
}

/** @param {{entry: Api.EntryView}} props */
function Summary({ entry: { calls, text } }) {
  if (!calls.some((call) => call.tool)) {
    return html`<span class="said clamp">${visible(text) || html`<span class="faint">No text</span>`}</span>`;
  }
  return calls.map(
    (call) => html`
      <span class="attempt">
        <span class="asked">${toolName(call.tool)}${visible(call.arguments)}</span>
        <span class="answer ${call.failed ? "failed" : ""}">
          ${visible(call.result ?? "") || (call.failed && "Failed")}
        </span>
      </span>`,
  );
}

/** @param {{entry: Api.EntryView}} props */
function Details({ entry: { calls, text } }) {
  const shown = calls.map((call) => {
    const result =
      call.result !== null && html`<div class="label">Result</div>${block(call.result)}`;
    return html`<${Call} call=${call}>${result}<//>`;
  });
  return html`<div class="inside">${text && block(text)}${shown}</div>`;
}

/** @param {{text: string}} props */
const NudgeRow = ({ text }) => html`
  <li class="told">
    <details><summary>What the model was told</summary><p>${sentence(text)}</p></details>
  </li>`;
