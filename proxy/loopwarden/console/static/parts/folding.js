// Turns a run's entries and events into the items of its timeline, with repeats folded.

/** The steps that are alike, for each step that has any, by the number of the first. */
export function familiesOf(entries) {
  const families = new Map();
  for (const entry of entries) {
    if (entry.times > 1 && !families.has(entry.first)) families.set(entry.first, families.size);
  }
  return families;
}

/** Each item is `{entries}`, `{event, key}` or `{told, key}`. A fold never spans an event. */
export function itemsOf(entries, events, families) {
  const last = entries.at(-1)?.at ?? 0;
  const first = entries[0]?.at ?? 0;
  const eventsAt = Map.groupBy(events, (event) => Math.max(first, Math.min(event.at, last)));
  const items = [];
  let loop = [];
  const close = () => {
    const repeats = new Set(loop.map((entry) => entry.first)).size < loop.length;
    for (const entries of repeats ? [loop] : loop.map((entry) => [entry])) items.push({ entries });
    loop = [];
  };
  for (const entry of entries) {
    if (isStep(entry) && families.has(entry.first)) {
      loop.push(entry);
    } else {
      close();
      items.push({ entries: [entry] });
    }
    const after = [
      ...(eventsAt.get(entry.at) ?? []).map((event) => ({ event })),
      ...entry.nudges.map((told) => ({ told })),
    ];
    if (after.length) close();
    items.push(...after.map((item, index) => ({ ...item, key: `${entry.at}.${index}` })));
  }
  close();
  return items;
}

/** A step, or the result that an agent without tool calls sends as a message. */
export const isStep = (entry) => entry.author === "model" || entry.calls.length > 0;
