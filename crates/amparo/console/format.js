// Numbers and times in words.

import { h } from "./dom.js";

/** @param {number} amount @returns {string} */
export const number = (amount) => amount.toLocaleString("en", { maximumFractionDigits: amount < 10 ? 1 : 0 });

/** @param {number} count @param {string} noun @returns {string} */
export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;

/** @param {number | null} share @returns {string} */
export const percent = (share) => (share === null ? "–" : `${number(share * 100)}%`);

/** @param {number} millis @returns {string} */
export function duration(millis) {
  /** @type {[number, string][]} */
  const units = [
    [86_400_000, "d"],
    [3_600_000, "h"],
    [60_000, "min"],
    [1000, "s"],
  ];
  const [size, unit] = units.find(([size]) => millis >= size) ?? [1, "ms"];
  return `${number(millis / size)} ${unit}`;
}

/** @param {string | null | undefined} time @returns {HTMLElement | null} */
export function when(time) {
  if (!time) return null;
  const ago = Date.now() - Date.parse(time);
  const span = duration(Math.max(1000, Math.round(Math.abs(ago) / 1000) * 1000));
  const title = new Date(time).toLocaleString();
  return h("time", { datetime: time, title, class: "tight" }, ago < -1000 ? `in ${span}` : `${span} ago`);
}

/** @param {string} text @param {number} most @returns {string} */
export const shorten = (text, most) => (text.length > most ? `${text.slice(0, most - 1)}…` : text);
