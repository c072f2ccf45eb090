// What waits for a person, by cause.

import { actButtons } from "../acts.js";
import { get } from "../api.js";
import { card, empty, h, heading, link, pill, prose, row, soft } from "../dom.js";
import { counted, number, when } from "../format.js";

/** @param {Group} group @returns {HTMLElement} */
function groupCard({ dependency, cause, count, parked, closed, calls, in_doubt, oldest, action }) {
  const held = [
    parked > 0 && pill(`${number(parked)} parked`, "bad"),
    in_doubt > 0 && pill(`${number(in_doubt)} in doubt`, "bad"),
    closed > 0 && pill(`${number(closed)} closed by the provider`, "warn"),
    calls > 0 && pill(counted(calls, "refused call"), "warn"),
  ];
  const [pick, settled] = [{ dependency, cause }, parked + closed - in_doubt];
  const acts = actButtons(pick, {
    resolve: in_doubt,
    release: parked + closed,
    edit: settled,
    close: count - in_doubt,
  });
  const links = [parked + closed > 0 && link("/jobs", pick, "See the jobs"), link("/calls", pick, "See the calls")];
  return card(
    row(h("h3", {}, cause), soft(dependency), held, h("span", { class: "end soft" }, "oldest ", when(oldest))),
    h("p", {}, prose(action)),
    row(acts, h("span", { class: "end row" }, links)),
  );
}

/** @type {Page} */
export const inbox = {
  every: 2000,
  async draw() {
    /** @type {{ causes: Group[] }} */
    const { causes } = await get("inbox");
    const help = "Parked jobs, jobs that a provider refused and writes in doubt appear here, each with what to do.";
    return [
      heading("Inbox", "What will not pass by itself, by cause."),
      causes.length ? causes.map(groupCard) : empty("Nothing waits for a person", help),
    ];
  },
};
