// Release, edit, resolve and close. Each asks first, and says how many jobs it will touch.

import { ask, get } from "./api.js";
import { button, field, form, h, row } from "./dom.js";
import { counted, number } from "./format.js";

/** @type {Record<Verb, string>} */
const MEANINGS = {
  release: "They are sent again now, with a fresh budget.",
  edit: "An edited request gets a new idempotency key, and goes out when you release it.",
  resolve: "Ask the provider first. Applied ends the job. Absent lets it be sent again.",
  close: "They are never sent, and leave the inbox.",
};

/** @param {Verb} verb @param {Message} [request] @returns {Field[]} */
function fieldsOf(verb, request) {
  if (verb === "resolve") return [{ name: "as", label: "The provider's records show", choices: ["applied", "absent"] }];
  if (verb === "release")
    return [{ name: "new_key", label: "Use a new idempotency key", type: "checkbox", value: "on" }];
  if (verb === "close") return [];
  return [
    { name: "method", label: "Method", value: request?.method, placeholder: "Unchanged" },
    { name: "path", label: "Path", value: request?.path, placeholder: "Unchanged" },
    { name: "header", label: "Set a header", placeholder: "Name: value", pattern: "[^:]+:.*" },
    { name: "body", label: "Body", value: request?.body, placeholder: "Unchanged", rows: 6 },
  ];
}

/** Only what was changed, so a mask is never sent back. @param {Record<string, string>} values @param {Field[]} fields @returns {object} */
function orderOf(values, fields) {
  /** @param {string | undefined} text */
  const lines = (text = "") => text.replaceAll("\r\n", "\n");
  const changed = Object.entries(values).filter(([name, value]) => {
    const before = fields.find((own) => own.name === name && name !== "new_key")?.value;
    return lines(value) !== lines(before);
  });
  const { header, new_key, ...order } = Object.fromEntries(changed.map(([name, value]) => [name, lines(value)]));
  const [name, ...value] = header?.split(":") ?? [];
  return {
    ...order,
    ...(name && { headers: { [name.trim()]: value.join(":").trim() } }),
    ...(new_key && { new_key: true }),
  };
}

/** @param {Progress} progress @returns {string} */
function describe({ state, done, total, detail, refused }) {
  if (state === "scouting") return "Sending one job first, to see whether the cause is gone…";
  const left = refused.map(({ count, reason }) => ` ${number(count)} left as they were: ${reason}.`).join("");
  return `${state === "stopped" ? "Stopped at" : "Done:"} ${number(done)} of ${number(total)}. ${detail ?? ""}${left}`;
}

/**
 * @param {Verb} verb
 * @param {{ ids: string[] } | { dependency: string, cause: string }} pick
 * @param {number} count
 * @param {Message} [request] For the edit of one job.
 */
function open(verb, pick, count, request) {
  const title = `${verb[0].toUpperCase()}${verb.slice(1)} ${counted(count, verb === "close" && "cause" in pick ? "item" : "job")}`;
  const scope = "cause" in pick && h("p", {}, "All under ", h("b", {}, pick.cause), ` at ${pick.dependency}.`);
  const [fields, status] = [fieldsOf(verb, request), h("p", { role: "status" })];
  const by = field({
    name: "by",
    label: "Your name",
    value: localStorage.getItem("amparo-by") ?? "",
    placeholder: "console",
  });
  const [confirm, leave] = [
    h("button", { class: "primary" }, title),
    button("Cancel", () => dialog.close(), { class: "end", autofocus: true }),
  ];
  const words = [h("h2", { id: "asking" }, `${title}?`), scope, h("p", { class: "soft" }, MEANINGS[verb])];
  const inputs = h("div", { class: "filters" }, by, field({ name: "note", label: "Note" }));
  const asking = form([words, fields.map(field), inputs, status, row(leave, confirm)], async (values) => {
    localStorage.setItem("amparo-by", values.by);
    confirm.disabled = true;
    try {
      /** @type {Progress} */
      let progress = await ask("POST", `jobs/${verb}`, { by: "console", ...orderOf(values, fields), ...pick });
      [confirm.hidden, leave.textContent] = [true, "Close"];
      leave.focus();
      while (dialog.open) {
        [status.className, status.textContent] = [progress.state === "stopped" ? "bad" : "", describe(progress)];
        if (progress.state === "done" || progress.state === "stopped") break;
        await new Promise((resume) => setTimeout(resume, 300));
        progress = await get(`sweeps/${progress.id}`);
      }
    } catch (error) {
      [status.className, status.textContent, confirm.disabled] = ["bad", /** @type {Error} */ (error).message, false];
    }
  });
  const closed = () => {
    dialog.remove();
    dispatchEvent(new Event("acted"));
  };
  const dialog = document.body.appendChild(h("dialog", { "aria-labelledby": "asking", close: closed }, asking));
  dialog.showModal();
}

/**
 * A button for each act that has jobs to touch.
 * @param {Parameters<typeof open>[1]} pick @param {Record<Verb, number>} counts @param {Message} [request]
 * @returns {Child}
 */
export function actButtons(pick, counts, request) {
  const possible = /** @type {[Verb, number][]} */ (Object.entries(counts)).filter(([, count]) => count > 0);
  return possible.map(([verb, count], at) => {
    const marks = { class: at === 0 && verb !== "close" && "primary", "data-key": `${verb} ${JSON.stringify(pick)}` };
    return button(`${verb[0].toUpperCase()}${verb.slice(1)}…`, () => open(verb, pick, count, request), marks);
  });
}
