// How a stall can end, in words and in colour.

import { badge } from "../format.js";

/** @typedef {keyof Api.Endings} Ending */

/** @type {Record<Ending, {title: string, tone: string, sentence: string}>} */
export const ENDINGS = {
  recovered: {
    title: "recovered",
    tone: "running",
    sentence: "The run recovered: it went on to make real progress.",
  },
  gave_up: {
    title: "gave up",
    tone: "notify",
    sentence: "The run gave up: it answered without getting past this.",
  },
  stopped: { title: "stopped", tone: "halt", sentence: "The run was stopped while it was stuck." },
  stuck: { title: "still stuck", tone: "nudge", sentence: "The run has not got past this." },
  unjudged: {
    title: "ended",
    tone: "shadow",
    sentence: "The run moved on or answered. The release that recorded it did not note which.",
  },
};

/** @param {Ending} ending */
export const endingBadge = (ending) => badge(ENDINGS[ending].title, ENDINGS[ending].tone);
