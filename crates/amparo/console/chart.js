// A small bar chart of the last minutes.

import { fill, h } from "./dom.js";

export const BARS = 60;

/** @param {string} tag @param {Attributes} attributes @param {...Child} children @returns {Element} */
const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

/**
 * @param {object} chart
 * @param {string} chart.label
 * @param {string} chart.now
 * @param {string} chart.colour
 * @param {number[]} chart.values The oldest first.
 * @param {(value: number) => string} chart.show
 * @param {string} [chart.note] In place of the peak.
 * @param {number} [chart.floor] The least that the full height stands for.
 * @returns {HTMLElement}
 */
export function chart({ label, now, colour, values, show, note, floor = 1 }) {
  const peak = Math.max(...values);
  const bars = values.map((value, at) => {
    const height = Math.max(1, (value / Math.max(peak, floor)) * 40);
    return value > 0 && svg("rect", { x: at + 0.1, width: 0.8, y: 40 - height, height }, svg("title", {}, show(value)));
  });
  const below = note ?? `peak ${show(peak)}`;
  const frame = { class: colour, viewBox: `0 0 ${BARS} 40`, preserveAspectRatio: "none" };
  const picture = svg("svg", { ...frame, role: "img", "aria-label": `${label}: ${below}` }, bars);
  return h("figure", {}, h("figcaption", {}, label, h("b", {}, now)), picture, h("small", {}, below));
}
