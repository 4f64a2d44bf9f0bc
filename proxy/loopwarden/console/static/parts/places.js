// Keeps cards where they are, so that a click lands on the card that it was aimed at.

import { useLayoutEffect, useRef, useState } from "../ui.js";

/** @typedef {Api.HoldView | Api.HoldWithTask} Hold */
/** @typedef {{key: string, hold: Hold, ended?: number}} Place */

const SETTLE_MS = 1000;
const ENDED_MS = 60_000;
const ENDED_KEPT = 3;

/**
 * Gives each open hold a place, which it keeps once it has ended. New holds go at the end.
 * @param {Hold[]} holds @param {string} [pinned] The hold that a link names, which comes first.
 */
export function usePlaces(holds, pinned) {
  const known = new Map(holds.map((hold) => [hold.id, hold]));
  const open = holds.filter((hold) => !hold.decision);
  const named = holds.filter((hold) => hold.id === pinned);
  const places = useRef(named.map(placeFor));
  const [, redraw] = useState({});

  /** @param {Place} place @returns {Place[]} */
  function updated(place) {
    const hold = known.get(place.hold.id);
    if (!hold) return [];
    // A turn's next check-in takes over the card, and what has been typed into it.
    const isReplaced = hold.decision?.outcome === "closed" && !place.ended && hold.id !== pinned;
    const next = isReplaced && open.find((one) => one.card === hold.card);
    if (next) return [{ ...place, hold: next }];
    return [{ ...place, hold, ended: place.ended ?? (hold.decision ? Date.now() : undefined) }];
  }
  const kept = places.current.flatMap(updated);
  const added = open.filter((hold) => !kept.some((place) => place.hold.id === hold.id));
  const ended = kept.filter((place) => place.ended && place.hold.id !== pinned);
  const old = ended.slice(0, -ENDED_KEPT).filter((one) => Date.now() - (one.ended ?? 0) > ENDED_MS);
  places.current = [...kept.filter((place) => !old.includes(place)), ...added.map(placeFor)];

  function clear() {
    places.current = places.current.filter((place) => !ended.includes(place));
    redraw({});
  }
  return { places: places.current, clear: ended.length ? clear : null };
}

/** @param {Hold} hold @returns {Place} */
const placeFor = (hold) => ({ key: hold.id, hold });

/**
 * Says whether a card has stood still for long enough to be read. One that ends keeps its height.
 * @param {Hold} hold
 */
export function useSteadiness(hold) {
  const card = useRef(/** @type {HTMLElement | null} */ (null));
  const last = useRef({ spot: "", height: 0, timer: 0 });
  const [isSteady, setSteady] = useState(false);

  useLayoutEffect(() => {
    const element = /** @type {HTMLElement} */ (card.current);
    const seen = last.current;
    if (hold.decision) {
      element.style.minHeight = `${seen.height}px`;
      return;
    }
    function measure() {
      const { left, top, height } = element.getBoundingClientRect();
      const spot = [hold.id, Math.round(left + scrollX), Math.round(top + scrollY)].join();
      seen.height = height;
      if (spot === seen.spot) return;
      seen.spot = spot;
      setSteady(false);
      clearTimeout(seen.timer);
      seen.timer = setTimeout(setSteady, SETTLE_MS, true);
    }
    measure();
    const observer = new ResizeObserver(measure);
    observer.observe(document.body);
    return () => observer.disconnect();
  });
  return { card, isSteady };
}
