// The frame: it follows the address, keeps the page and the banners fresh, and asks for the token.

import { Refusal, ask, get, hasToken, setToken } from "./api.js";
import { button, empty, field, fill, form, h, link } from "./dom.js";
import { number, percent, when } from "./format.js";
import { call } from "./pages/call.js";
import { calls } from "./pages/calls.js";
import { inbox } from "./pages/inbox.js";
import { jobs } from "./pages/jobs.js";
import { overview } from "./pages/overview.js";
import { report } from "./pages/report.js";
import { table } from "./pages/table.js";

/** By the first segment of the address, and with a slash where an id follows. @type {Record<string, Page>} */
const PAGES = { "": overview, inbox, jobs, calls, report, "jobs/": call, "calls/": call, "tables/": table };

/** @param {string} selector @returns {HTMLElement} */
const find = (selector) => /** @type {HTMLElement} */ (document.querySelector(selector));
const [main, banners] = [find("main"), find("#banners")];

/** Grows with each change of address, so that a late answer is not shown. */
let visit = 0;
let signingIn = false;

/** @returns {Route} */
function route() {
  const address = new URL(`console:${location.hash.slice(1) || "/"}`);
  const [, page = "", id = ""] = address.pathname.split("/");
  return { page, id, query: Object.fromEntries(address.searchParams) };
}

/** Leaves alone what has not changed, and keeps the keyboard's place. @param {HTMLElement} root @param {Child} content */
function show(root, content) {
  const fresh = h("div", {}, content);
  if (root.firstElementChild?.isEqualNode(fresh)) return;
  /** @param {Element | null} element */
  const key = (element) => element?.getAttribute("data-key") ?? element?.getAttribute("href");
  const focused = root.contains(document.activeElement) && key(document.activeElement);
  root.replaceChildren(fresh);
  const same = [...root.querySelectorAll("a, button")].find((element) => focused && key(element) === focused);
  if (same instanceof HTMLElement) same.focus({ preventScroll: true });
}

function signIn() {
  if (signingIn) return;
  const refused = hasToken() && h("p", { class: "bad", role: "alert" }, "That is not the admin token.");
  setToken(null);
  [signingIn, find("#sign-out").hidden, find("#waiting").hidden] = [true, true, true];
  const input = field({ name: "token", label: "Admin token", type: "password", required: true, pattern: " *[!-~]+ *" });
  const about = h(
    "p",
    { class: "soft" },
    "The token is ",
    h("code", {}, "server.admin_token"),
    " in the gateway's configuration.",
  );
  const asking = form(
    [h("h1", {}, "Sign in"), about, input, refused, h("button", { class: "primary" }, "Sign in")],
    ({ token }) => {
      setToken(token.trim());
      start();
    },
  );
  banners.replaceChildren();
  main.replaceChildren(fill(asking, { class: "card sign-in" }, []));
  find("input").focus();
}

/** @param {Drill} drill @returns {HTMLElement} */
function drillBanner({ dependency, share, effect, by, until }) {
  const stop = () => ask("DELETE", `drills/${encodeURIComponent(dependency)}`).finally(frame);
  const text = h(
    "span",
    {},
    `Drill by ${by}: ${percent(share)} of the calls to ${dependency} are ${effect}. It ends `,
    when(until),
    ".",
  );
  return h("div", { class: "banner warn" }, text, button("Stop the drill", stop, { "data-key": dependency }));
}

async function frame() {
  if (signingIn) return;
  try {
    /** @type {{ drills: Drill[] }} */
    const { drills } = await get("drills");
    /** @type {{ causes: Group[] } | Error} */
    const waiting = await get("inbox").catch((error) => error);
    const count = waiting instanceof Error ? 0 : waiting.causes.reduce((sum, group) => sum + group.count, 0);
    [find("#waiting").textContent, find("#waiting").hidden, find("#sign-out").hidden] = [
      number(count),
      !count,
      !hasToken(),
    ];
    show(banners, [
      drills.map(drillBanner),
      waiting instanceof Error && h("div", { class: "banner bad" }, waiting.message),
    ]);
  } catch (error) {
    if (error instanceof Refusal && error.status === 401) return signIn();
    show(banners, h("div", { class: "banner bad" }, "The gateway does not answer. What you see may be out of date."));
  }
}

/** @param {number} own @param {boolean} first */
async function draw(own, first) {
  const now = route();
  const page = PAGES[now.page + (now.id && "/")];
  // What a person is reading closely or acting on must not change under them.
  const busy = () => document.querySelector("dialog") || !getSelection()?.isCollapsed;
  if (own !== visit || signingIn) return;
  try {
    if (!Object.hasOwn(PAGES, now.page + (now.id && "/"))) throw new Refusal(404, "There is no such page.");
    const content = first || !(document.hidden || busy()) ? await page.draw(now) : null;
    if (own !== visit || signingIn) return;
    if (content && (first || !busy())) show(main, content);
  } catch (error) {
    if (error instanceof Refusal && error.status === 401) return signIn();
    const back = link(`/${now.id || !page ? "" : now.page}`, {}, "Go back");
    if (first && own === visit)
      show(main, empty("This cannot be shown", /** @type {Error} */ (error).message, " ", back));
  }
  if (first) document.title = `${main.querySelector("h1")?.textContent ?? "Console"} · Amparo`;
  if (page?.every) setTimeout(draw, page.every, own, false);
}

async function start() {
  signingIn = false;
  for (const tab of document.querySelectorAll("nav a")) {
    tab.ariaCurrent = tab.getAttribute("href") === `#/${route().page.replace("tables", "report")}` ? "page" : null;
  }
  await draw(++visit, true);
  await frame();
}

/** @param {string | null} theme */
function setTheme(theme) {
  const dark = theme ? theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  if (theme) localStorage.setItem("amparo-theme", (document.documentElement.dataset.theme = theme));
  find("#theme").textContent = dark ? "Light" : "Dark";
}

find("#theme").addEventListener("click", () => setTheme(find("#theme").textContent?.toLowerCase() ?? null));
find("#sign-out").addEventListener("click", () => {
  setToken(null);
  signIn();
});
addEventListener("acted", start);
addEventListener("hashchange", () => {
  document.querySelector("dialog")?.close();
  scrollTo(0, 0);
  main.focus({ preventScroll: true });
  start();
});
setTheme(localStorage.getItem("amparo-theme"));
setInterval(() => document.hidden || frame(), 2000);
start();
