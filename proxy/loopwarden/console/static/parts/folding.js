// Turns a run's entries and events into the items of its timeline, with repeats folded.

/** @typedef {import("./events.js").RunEvent} RunEvent */
/** @typedef {Api.TimelineRow & {hue?: number}} Row */
/** @typedef {{key: string, entries?: Row[], event?: RunEvent, nudge?: string, revision?: string}} Item */

const HUES = 4;

/** Gives steps that are alike the same hue, and others none. @param {Api.TimelineRow[]} entries */
export function withHues(entries) {
  const firsts = new Set(entries.filter((entry) => entry.times > 1).map((entry) => entry.first));
  const hues = new Map([...firsts].map((first, index) => [first, index % HUES]));
  return entries.map((one) => ({ ...one, hue: isStep(one) ? hues.get(one.first) : undefined }));
}

/** @param {Row[]} entries @param {RunEvent[]} events */
export function itemsOf(entries, events) {
  const last = entries.at(-1)?.at ?? 0;
  const first = entries[0]?.at ?? 0;
  const eventsAt = Map.groupBy(events, (event) => Math.max(first, Math.min(event.at, last)));
  const items = /** @type {Item[]} */ ([]);
  let loop = /** @type {Row[]} */ ([]);
  function closeLoop() {
    const hasRepeat = new Set(loop.map((entry) => entry.first)).size < loop.length;
    const groups = hasRepeat ? [loop] : loop.map((entry) => [entry]);
    for (const group of groups) items.push({ key: `${group[0].at}`, entries: group });
    loop = [];
  }
  for (const entry of entries) {
    if (entry.hue !== undefined) {
      loop.push(entry);
    } else {
      closeLoop();
      items.push({ key: `${entry.at}`, entries: [entry] });
    }
    const after = [
      ...(eventsAt.get(entry.at) ?? []).map((event) => ({ event })),
      ...entry.nudges.map((nudge) => ({ nudge })),
      ...entry.revisions.map((revision) => ({ revision })),
    ];
    if (after.length) closeLoop(); // A fold never spans an event.
    items.push(...after.map((item, index) => ({ ...item, key: `${entry.at}.${index}` })));
  }
  closeLoop();
  return items;
}

/** True of a step, and of a result that is sent as a message. @param {Api.EntryView} entry */
export const isStep = (entry) => entry.author === "model" || entry.calls.length > 0;
