// A call's arguments as fields. The short ones come first, so that a long one hides none of them.

import { block, visible } from "../format.js";
import { html } from "../ui.js";

const LONGEST_SHORT = 80;

/** @param {Api.ArgumentField} field */
const isLong = ({ value }) => value.length > LONGEST_SHORT || value.includes("\n");

/** @param {Api.ArgumentField} field */
function row(field) {
  const short = field.is_text ? visible(field.value) : html`<code>${field.value}</code>`;
  return html`
    <div class=${isLong(field) ? "long" : null}>
      <dt>${visible(field.name)}</dt><dd>${isLong(field) ? block(field.value) : short}</dd>
    </div>`;
}

/** @param {{text: string, fields?: Api.ArgumentField[]}} props */
export function Arguments({ text, fields = [] }) {
  if (!fields.length) return text && block(text);
  const ordered = [...fields.filter((field) => !isLong(field)), ...fields.filter(isLong)];
  return html`
    <dl class="fields">${ordered.map(row)}</dl>
    <details class="as-sent"><summary>As sent</summary>${block(text)}</details>`;
}
