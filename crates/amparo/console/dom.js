// Building elements. Every string becomes a text node, so nothing that a provider wrote is ever markup.

import { withQuery } from "./api.js";

/**
 * @template {Element} E
 * @param {E} element @param {Attributes} attributes @param {Child[]} children
 * @returns {E}
 */
export function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else if (value || value === 0) element.setAttribute(name, String(value));
  }
  for (const child of children) {
    if (Array.isArray(child)) fill(element, {}, child);
    else if (child || child === 0) element.append(child instanceof Node ? child : String(child));
  }
  return element;
}

/**
 * @template {keyof HTMLElementTagNameMap} K
 * @param {K} tag @param {Attributes} [attributes] @param {...Child} children
 * @returns {HTMLElementTagNameMap[K]}
 */
export const h = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);

/** @param {string} path @param {Query} parameters @param {...Child} children @returns {HTMLElement} */
export const link = (path, parameters, ...children) => h("a", { href: `#${withQuery(path, parameters)}` }, children);

/** @param {string} label @param {() => void} click @param {Attributes} [more] @returns {HTMLElement} */
export const button = (label, click, more = {}) => h("button", { type: "button", click, ...more }, label);

/** @param {...Child} children @returns {HTMLElement} */
export const row = (...children) => h("div", { class: "row" }, children);

/** @param {...Child} children @returns {HTMLElement} */
export const card = (...children) => h("section", { class: "card" }, children);

/** @param {...Child} children @returns {HTMLElement} */
export const soft = (...children) => h("span", { class: "soft" }, children);

/** Text whose `quoted` parts are code. @param {string} text @returns {Child} */
export const prose = (text) => text.split("`").map((part, at) => (at % 2 ? h("code", {}, part) : part));

/** @param {string} title @param {Child} about @param {...Child} beside @returns {HTMLElement} */
export const heading = (title, about, ...beside) =>
  h("div", { class: "heading" }, h("h1", {}, title), beside, about && h("p", {}, about));

/** @param {string} title @param {...Child} help @returns {HTMLElement} */
export const empty = (title, ...help) => h("section", { class: "card empty" }, h("h3", {}, title), h("p", {}, help));

const TONES = {
  good: ["ok", "done", "sound", "applied"],
  warn: [
    "retry",
    "verify",
    "waiting",
    "half-open",
    "stale",
    "static",
    "partial",
    "deferred",
    "drill",
    "short-budget",
    "heals-itself",
  ],
  bad: ["park", "parked", "failed", "unknown", "open", "in doubt", "unclassified", "misplaced", "needs-row", "unclear"],
};

/** @param {string} word @returns {string} */
export const tone = (word) => Object.entries(TONES).find(([, words]) => words.includes(word))?.[0] ?? "soft";

/** @param {string} word @param {string} [colour] @returns {HTMLElement} */
export const pill = (word, colour = tone(word)) => h("span", { class: `pill ${colour}` }, word);

/** Those without a value are left out. @param {Record<string, Child>} all @returns {HTMLElement} */
export function facts(all) {
  const given = Object.entries(all).filter(([, value]) => value || value === 0);
  return h(
    "dl",
    { class: "facts" },
    given.map(([name, value]) => h("div", {}, h("dt", {}, name), h("dd", {}, value))),
  );
}

/** @param {string[]} columns @param {Child[][]} rows @returns {HTMLElement} */
export function table(columns, rows) {
  const head = h(
    "tr",
    {},
    columns.map((name) => h("th", { scope: "col" }, name)),
  );
  const body = rows.map((cells) =>
    h(
      "tr",
      {},
      cells.map((cell, at) => h("td", { "data-label": columns[at] }, cell)),
    ),
  );
  return h("div", { class: "card scroll" }, h("table", {}, h("thead", {}, head), h("tbody", {}, body)));
}

/** With `choices`, it is a list of them. @param {Field} field @returns {HTMLElement} */
export function field({ name, label, value = "", choices, ...more }) {
  const options = choices?.map((choice) => h("option", { value: choice, selected: choice === value }, choice));
  if (options) return h("label", {}, label, h("select", { name }, options));
  return h(
    "label",
    {},
    label,
    more.rows ? h("textarea", { name, ...more }, value) : h("input", { name, value, ...more }),
  );
}

/** @param {Child[]} children @param {(values: Record<string, string>) => void} submit @returns {HTMLFormElement} */
export function form(children, submit) {
  const element = h("form", {}, children);
  element.addEventListener("submit", (event) => {
    event.preventDefault();
    submit(Object.fromEntries([...new FormData(element)].map(([name, value]) => [name, String(value)])));
  });
  return element;
}

/** A form whose values are the page's address. @param {Route} route @param {Field[]} fields @returns {HTMLElement} */
export function filters(route, fields) {
  const inputs = fields.map((own) => field({ ...own, value: route.query[own.name] ?? own.value }));
  const element = form([inputs, h("button", {}, "Apply")], (values) => {
    location.hash = withQuery(`/${route.page}`, values);
  });
  return fill(element, { class: "filters" }, []);
}

/** @param {string} text @returns {HTMLElement} */
export function diff(text) {
  /** @type {Record<string, string>} */
  const colours = { "+": "good", "-": "bad", "@": "soft" };
  const lines = text.trimEnd().split("\n");
  return h(
    "pre",
    { tabindex: 0 },
    lines.map((line) => h("span", { class: colours[line[0]] }, line || " ")),
  );
}
