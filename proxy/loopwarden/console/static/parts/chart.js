// Stacked bars over time. They are SVG, since the content policy allows no inline style.

import { html } from "../ui.js";

/** @typedef {{title: string, tone: string, note?: string, value: (sums: Api.Sums) => number}} Series */
/** @typedef {{title: string, report: Api.Report, series: Series[], format: (value: number) => string}} Props */

const DAY_S = 86_400;
const HEIGHT = 100;
const FEWEST_SLOTS = 5;
const DAYS = new Intl.DateTimeFormat("en", { month: "short", day: "numeric", timeZone: "UTC" });

/** @param {number} start @param {number} seconds */
function nameOf(start, seconds) {
  const date = new Date(start * 1000);
  const hour = seconds < DAY_S ? `, ${date.toISOString().slice(11, 16)}` : "";
  return `${DAYS.format(date)}${hour}`;
}

/** @param {Props} props */
export function Chart({ title, report: { bars, bar_s: seconds }, series, format }) {
  const heights = bars.map(({ sums }) => series.reduce((sum, one) => sum + one.value(sums), 0));
  const highest = Math.max(...heights);
  const slots = Math.max(bars.length, FEWEST_SLOTS);
  const width = slots / bars.length;
  const columns = bars.map(({ start, sums }, index) => {
    const shown = series.filter((one) => one.value(sums) > 0);
    const parts = shown.map((one) => `${one.title} ${format(one.value(sums))}`);
    let top = HEIGHT;
    const blocks = shown.map((one) => {
      const height = (HEIGHT * one.value(sums)) / highest;
      top -= height;
      const x = (index + 0.5) * width - 0.38;
      return html`<rect x=${x} y=${top} width="0.76" height=${height} data-tone=${one.tone} />`;
    });
    const words = `${nameOf(start, seconds)}: ${parts.join(", ") || "none"}`;
    return html`<g role="img" aria-label=${words}><title>${words}</title>${blocks}</g>`;
  });
  const ends = [bars[0], bars[bars.length - 1]].map(({ start }) => nameOf(start, seconds));
  return html`
    <section class="panel chart" aria-label=${title}>
      <h2>${title}</h2>
      <div>
        <div class="axis">${highest ? format(highest) : "None"}</div>
        <svg viewBox="0 0 ${slots} ${HEIGHT}" preserveAspectRatio="none">${columns}</svg>
        <div class="axis">${[...new Set(ends)].map((name) => html`<span>${name}</span>`)}</div>
      </div>
      <p class="legend">${series.map((one) => html`<span data-tone=${one.tone}>${one.title} <b>${one.note}</b></span>`)}</p>
    </section>`;
}
