// The list of calls that had a failure.

import { get } from "../api.js";
import { empty, filters, h, heading, link, pill, table } from "../dom.js";
import { duration, when } from "../format.js";
import { requestLine } from "../message.js";

/** @type {Page} */
export const calls = {
  async draw(route) {
    /** @type {{ calls: Call[], next: string | null }} */
    const { calls, next } = await get("calls", { limit: 50, ...route.query });
    const rows = calls.map((call) => [
      link(`/calls/${call.id}`, {}, when(call.at)),
      call.dependency,
      requestLine(call.request),
      [pill(call.outcome), call.drill && pill("drill")],
      h("span", { class: "tight" }, call.cause),
      call.attempts.at(-1)?.number ?? 0,
      h("span", { class: "tight" }, duration(call.duration_ms)),
    ]);
    const help = "A call is kept here when one of its attempts fails. Clean calls are only counted.";
    return [
      heading("Calls", "Those that had a failure, the newest first."),
      filters(route, [
        { name: "dependency", label: "Dependency" },
        { name: "cause", label: "Cause" },
        { name: "operation", label: "Operation" },
        { name: "trace", label: "Trace" },
        { name: "id", label: "Id", placeholder: "call_…" },
        { name: "since", label: "Since", placeholder: "2h, or a date" },
      ]),
      rows.length
        ? table(["When", "Dependency", "Request", "Outcome", "Cause", "Attempts", "Took"], rows)
        : empty("No call matches", help),
      next && link("/calls", { ...route.query, after: next }, "Next page"),
    ];
  },
};
