// The list of jobs.

import { get } from "../api.js";
import { empty, filters, h, heading, link, pill, table } from "../dom.js";
import { when } from "../format.js";
import { requestLine } from "../message.js";

/** @type {Page} */
export const jobs = {
  async draw(route) {
    /** @type {{ jobs: Job[], next: string | null }} */
    const { jobs, next } = await get("jobs", { limit: 50, ...route.query });
    const rows = jobs.map((job) => [
      link(`/jobs/${job.id}`, {}, h("span", { class: "mono" }, `job_…${job.id.slice(-8)}`)),
      job.dependency,
      requestLine(job.request),
      [pill(job.state), job.in_doubt && pill("in doubt")],
      h("span", { class: "tight" }, job.cause),
      job.attempts,
      when(job.created_at),
    ]);
    const help = [
      "A call becomes a job with the header ",
      h("code", {}, "Amparo-Mode: async"),
      ", a defer fallback, or a row in an outbox.",
    ];
    return [
      heading("Jobs", "Stored calls, the oldest first."),
      filters(route, [
        { name: "state", label: "State", choices: ["", "waiting", "sending", "parked", "done", "closed"] },
        { name: "dependency", label: "Dependency" },
        { name: "cause", label: "Cause" },
      ]),
      rows.length
        ? table(["Job", "Dependency", "Request", "State", "Cause", "Attempts", "Accepted"], rows)
        : empty("No job matches", help),
      next && link("/jobs", { ...route.query, after: next }, "Next page"),
    ];
  },
};
