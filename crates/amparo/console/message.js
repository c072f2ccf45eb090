// A request or a response, as the gateway has masked it.

import { h } from "./dom.js";
import { shorten } from "./format.js";

/** @param {Message} of @returns {HTMLElement} */
export const requestLine = (of) => h("code", {}, shorten(`${of.method} ${of.path}`, 70));

/** @param {Message} of @returns {HTMLElement} */
export function message(of) {
  const headers = Object.entries(of.headers).map(([name, value]) => h("span", { class: "soft" }, `${name}: ${value}`));
  const first = h("span", {}, of.method ? `${of.method} ${of.path}` : of.status);
  const cut = of.truncated && h("span", { class: "warn" }, "The rest was not kept.");
  return h("pre", { tabindex: 0 }, first, headers, of.body && h("span", {}, `\n${of.body}`), cut);
}
