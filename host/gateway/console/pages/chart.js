// Bars by day, stacked by series.

import { html } from "../vendor/page.js";

/** As many as the style sheet has colours for. The smaller series are drawn as one. */
const COLOURS = 6;
const OTHERS = "Others";

/** @typedef {{ day: string, series: string, value: number }} Point */

/** @param {{ name: string, days: string[], points: Point[], show: (value: number) => string }} props */
export function Chart({ name, days, points, show }) {
  const sum = (/** @type {Point[]} */ some = []) => some.reduce((all, { value }) => all + value, 0);
  const bySeries = Map.groupBy(points, ({ series }) => series);
  const ranked = [...bySeries.keys()].sort((a, b) => sum(bySeries.get(b)) - sum(bySeries.get(a)));
  const named = ranked.length > COLOURS ? [...ranked.slice(0, COLOURS - 1), OTHERS] : ranked;
  const of = (/** @type {Point[]} */ some, /** @type {string} */ wanted) =>
    sum(some.filter(({ series }) => (named.includes(series) ? series : OTHERS) === wanted));
  const byDay = Map.groupBy(points, ({ day }) => day);
  const top = roundUp(Math.max(...days.map((day) => sum(byDay.get(day)))));
  const label = (/** @type {string} */ day) =>
    new Date(day).toLocaleDateString([], { month: "short", day: "numeric", timeZone: "UTC" });
  const bar = (/** @type {string} */ day) =>
    html`<div class="day">
      ${named.map((series, index) => {
        const value = of(byDay.get(day) ?? [], series);
        return (
          value > 0 &&
          html`<div
            class="series-${index}"
            style=${{ height: `${(100 * value) / top}%` }}
            title="${label(day)}, ${series}: ${show(value)}"
          />`
        );
      })}
    </div>`;
  return html`<figure class="card chart">
    <figcaption><strong>${name}</strong></figcaption>
    <div class="plot" role="img" aria-label="${name}. The table below has the figures.">
      <div class="scale">
        ${[1, 0.5, 0].map((share) => html`<span>${show(top * share)}</span>`)}
      </div>
      <div class="bars">${days.map(bar)}</div>
      <div class="days">
        ${[...new Set([days[0], days[days.length >> 1], days[days.length - 1]])].map((day) => html`<span>${label(day)}</span>`)}
      </div>
    </div>
    <ul class="row legend">
      ${named.map((series, index) => html`<li><i class="series-${index}" />${series} <span class="quiet">${show(of(points, series))}</span></li>`)}
    </ul>
  </figure>`;
}

/** The next figure that makes a tidy scale. @param {number} value */
function roundUp(value) {
  const power = 10 ** Math.floor(Math.log10(value || 1));
  return power * ([1, 2, 4, 6, 8].find((step) => step * power >= value) ?? 10);
}
