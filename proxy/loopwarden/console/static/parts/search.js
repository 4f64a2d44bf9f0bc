// The search box of the list of runs, and the filters that links have set.

import { inputTo } from "../actions.js";
import { visible } from "../format.js";
import { html, useLayoutEffect, useState } from "../ui.js";

const CLAIMS = ["name", "user", "model", "client", "trace", "label", "metadata"];

/** The list's address, with changes. @param {URLSearchParams} query @param {object} changes */
export function address(query, changes) {
  const kept = [...query].filter(([name]) => !(name in changes));
  const pairs = [...kept, ...Object.entries(changes)];
  return `#/runs?${new URLSearchParams(pairs.filter(([, value]) => value))}`;
}

/** @param {{query: URLSearchParams}} props */
export function Search({ query }) {
  const asked = query.get("q") ?? "";
  const [words, setWords] = useState(asked);
  useLayoutEffect(() => setWords(asked), [asked]);
  /** @param {Event} event */
  function search(event) {
    event.preventDefault();
    location.assign(address(query, { q: words.trim(), cursor: "" }));
  }
  return html`
    <form class="search" role="search" onSubmit=${search}>
      <input type="search" aria-label="Search runs" maxlength="400" value=${words}
        onInput=${inputTo(setWords)} placeholder="Task, name, user or label" />
      <button>Search</button>
    </form>`;
}

/** @param {{query: URLSearchParams}} props */
export function Chosen({ query }) {
  const pairs = [...query];
  const chosen = pairs.filter(([name, value]) => value && CLAIMS.includes(name));
  const chips = chosen.map((pair) => {
    const others = new URLSearchParams(pairs.filter((other) => other !== pair));
    const words = `${pair[0]}: ${visible(pair[1])}`;
    return html`<a href=${address(others, { cursor: "" })} aria-label="Remove ${words}">${words} ×</a>`;
  });
  return chips.length > 0 && html`<div class="chosen">${chips}</div>`;
}
