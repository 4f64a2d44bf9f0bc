// One run, step by step. Steps that are alike share a colour, here and in the strip above.

import { get } from "../api.js";
import { h } from "../dom.js";
import { badge, block, count, sentence, toolName, visible } from "../format.js";
import { act, set, state, toggle } from "../state.js";
import { eventRow, eventsOf } from "./events.js";
import { familiesOf, isStep, itemsOf } from "./folding.js";
import { shownCall } from "./inspector.js";
import { why } from "./opinions.js";

const HUES = 4;
const AT_FIRST = 30;
const MORE = 250;
const MOST_CELLS = 240;
const AUTHORS = { person: "Person", framework: "Framework", compaction: "Summary", tool: "Tool" };

export function timeline(run) {
  const families = familiesOf(run.timeline);
  const hue = (entry) =>
    isStep(entry) && families.has(entry.first) ? families.get(entry.first) % HUES : null;
  const events = eventsOf(run);
  const items = itemsOf(run.timeline, events, families);
  const hidden = Math.min(state.local.get("from") ?? Infinity, Math.max(0, items.length - AT_FIRST));
  state.local.set("from", hidden); // What is on the page stays there as the run grows.
  const row = ({ entries, event, told, key }) => {
    if (event) return eventRow(event, key);
    if (told) return toldRow(told, key);
    return entries.length > 1 ? fold(run, entries, hue) : entryRow(run, entries[0], hue);
  };
  const earlier = () => set("from", Math.max(0, hidden - MORE));
  return [
    strip(run.timeline.filter(isStep), events, hue),
    hidden > 0 && h("button.earlier", { onclick: earlier }, `Show earlier (${hidden} more)`),
    h("ol.timeline", null, items.slice(hidden).map(row)),
  ];
}

/** The whole run at a glance. In a long one, a cell stands for several steps. */
function strip(steps, events, hue) {
  if (steps.length < 2) return null;
  const size = Math.ceil(steps.length / MOST_CELLS);
  const marks = new Map(events.map((event) => [event.at, event.tone]));
  const cells = [...Map.groupBy(steps, (_, index) => Math.floor(index / size)).values()].map(
    (own) =>
      h("span", {
        title: `Step ${own[0].step}`,
        "data-hue": own.map(hue).find((one) => one !== null),
        "data-tone": own.map((step) => marks.get(step.at)).findLast(Boolean),
      }),
  );
  const repeats = steps.filter((step) => step.times > 1).length;
  const label = `${count(steps.length, "step")}, ${count(repeats, "repeat")}`;
  return h(
    "figure",
    null,
    h("div.strip", { role: "img", "aria-label": label }, cells),
    h("figcaption.faint", null, `${label}. Steps of one colour are alike; a dot marks an event.`),
  );
}

function fold(run, entries, hue) {
  const name = `fold ${entries[0].at}`;
  const open = Boolean(state.local.get(name));
  const kinds = [...Map.groupBy(entries, (entry) => entry.first).values()];
  const what =
    kinds.length > 1 ? `A cycle of ${kinds.length} steps` : "The same step, again and again";
  const lines = kinds.map((alike) =>
    h(
      "span.line",
      { "data-hue": hue(alike[0]) },
      h("span.times", null, `×${alike.length}`),
      gist(alike.at(-1)),
    ),
  );
  return h(
    "li.fold",
    { key: name, "data-hue": hue(entries[0]) },
    h(
      "button.summary",
      { onclick: () => toggle(name), "aria-expanded": String(open) },
      h("span.number", null, `${entries[0].step}–${entries.at(-1).step}`),
      h("span.gist", null, h("span.label", null, what), lines),
      h("span.marks", null, entries.some((entry) => entry.evidence) && badge("evidence", "nudge")),
    ),
    open &&
      h(
        "ol",
        null,
        entries.map((entry) => entryRow(run, entry, hue)),
      ),
  );
}

function entryRow(run, entry, hue) {
  const name = `entry ${entry.at}`;
  const open = Boolean(state.local.get(name));
  const onclick = () => {
    toggle(name);
    if (open || !entry.cut) return;
    act(`reading ${entry.at}`, async () => {
      set(`whole ${entry.at}`, await get(`runs/${run.id}/timeline/${entry.at}`));
    });
  };
  return h(
    "li.entry",
    { key: name, class: !isStep(entry) && "prompt", "data-hue": hue(entry) },
    h(
      "button.summary",
      { onclick, "aria-expanded": String(open) },
      h("span.number", null, entry.author === "model" ? entry.step : AUTHORS[entry.author]),
      h("span.gist", null, gist(entry)),
      h(
        "span.marks",
        null,
        entry.times > 1 && badge(`as step ${entry.first}`),
        entry.edited && badge("result edited", "notify"),
        entry.evidence && badge("evidence", "nudge"),
      ),
    ),
    open && inside(state.local.get(`whole ${entry.at}`) ?? entry),
    open && why(run, entry),
  );
}

function gist({ calls, text }) {
  const said = h("span.said.clamp", null, text ? visible(text) : h("span.faint", null, "No text"));
  if (!calls.some((call) => call.tool)) return said;
  return calls.map((call) =>
    h(
      "span.attempt",
      null,
      h("span.asked", null, toolName(call.tool), visible(call.arguments)),
      h(
        "span.answer",
        { class: call.failed && "failed" },
        visible(call.result ?? "") || (call.failed && "Failed"),
      ),
    ),
  );
}

function inside({ text, calls }) {
  const result = (call) =>
    call.result !== null && [h("div.label", null, "Result"), block(call.result)];
  return h(
    "div.inside",
    null,
    text && block(text),
    calls.map((call) => shownCall(call, result(call))),
  );
}

const toldRow = (text, key) =>
  h(
    "li.told",
    { key },
    h("details", null, h("summary", null, "What the model was told"), h("p", null, sentence(text))),
  );
