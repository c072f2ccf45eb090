// One dependency's table: each row beside its evidence, and the earlier versions.

import { get } from "../api.js";
import { card, diff, h, heading, link, pill, row, soft, table as grid } from "../dom.js";
import { number, when } from "../format.js";
import { proposal, success } from "./report.js";

/** @type {Page} */
export const table = {
  async draw({ id: dependency }) {
    /** @type {Table} */
    const { rows, version, versions } = await get(`tables/${dependency}`);
    /** @type {Review} */
    const report = await get("report", { dependency });
    const cells = rows.map((own) => {
      const evidence = report.causes.find(({ cause }) => cause === own.name);
      return [
        [h("b", {}, own.name), h("div", { class: "soft" }, own.origin)],
        [h("code", {}, own.when.join(", or ") || "anything else"), own.action && soft(own.action)],
        pill(own.then),
        evidence && link("/calls", { dependency, cause: own.name }, number(evidence.failures)),
        evidence && success(evidence),
        evidence && pill(evidence.finding),
      ];
    });
    const history = versions.map((own) => {
      const head = row(
        h("code", {}, own.version),
        own === versions[0] && pill("in force", "good"),
        h("span", { class: "end soft" }, "since ", when(own.since)),
      );
      return card(head, own.diff ? diff(own.diff) : h("p", { class: "soft" }, "The first version on record."));
    });
    return [
      heading(
        `The table of ${dependency}`,
        `Version ${version}. Rows are tried from the top, and the evidence is the last week's.`,
      ),
      grid(["Cause", "When", "Then", "Failures", "Retries that succeeded", "Finding"], cells),
      proposal(report),
      [h("h2", {}, "Versions"), history],
    ];
  },
};
