// Tells the audit log in sentences.
import { count, words } from "./format.js";
import { el } from "./view.js";
import { empty } from "./widgets.js";
/** @import { Clock } from "./format.js" */
/** @import { AuditEvent } from "./types.js" */
/** @import { Child } from "./view.js" */

const EVICTIONS = new Map([
  ["reclaim", "a guarantee is taken back"],
  ["rebalance", "fair shares are restored"],
  ["priority", "a higher priority needs the room"],
  ["move", "it moves to clear a node"],
  ["backfill", "a reservation is ready"],
]);

/** @param {AuditEvent} e @returns {Child} */
function happening(e) {
  const cause = e.reason && e.reason !== "exit" ? ` (${words(e.reason)})` : "";
  const on = e.gpu ? ` on ${count(e.gpu, "GPU")}` : "";
  switch (e.state) {
    case undefined:
      return null;
    case "Pending":
      return e.reason ? ` waits again${cause}` : " is queued";
    case "Allocated":
      return ` runs${on}${cause}`;
    case "Borrowed":
      return ` runs${on}, borrowed${cause}`;
    case "Preempting":
      return EVICTIONS.has(e.reason ?? "") ? [` gets notice: ${EVICTIONS.get(e.reason ?? "")}`, e.for && [" for ", el("bdi", e.for)]] : ` gets notice${cause}`;
    case "Reclaimed":
      return " has given up its room";
    case "Succeeded":
      return " succeeded";
    case "Failed":
      return ` failed${e.exitCode ? ` with status ${e.exitCode}` : ""}${cause}`;
    default:
      return ` was ${e.state.toLowerCase()}${e.reason === "cancel" ? "" : cause}`;
  }
}

/** @param {AuditEvent} e @param {((id: string) => string)} [link] */
function sentence(e, link) {
  const named = e.job || e.id || e.node || e.queue;
  const subject = named ? el("bdi", named) : e.topic;
  return el("span", link && e.id ? el("a", { href: link(e.id) }, subject) : subject, happening(e),
    e.message && `: ${e.message}`, e.by && el("span.muted", ` by ${e.by}`));
}

/**
 * @param {AuditEvent[]} events In the order to show.
 * @param {{clock: Clock, link?: (id: string) => string, since?: number}} options What had happened by since is dimmed.
 */
export function feed(events, { clock, link, since = -Infinity }) {
  if (events.length === 0) return empty("Nothing has happened yet.");
  return el("ol.feed", events.map((e) => el("li", { class: e.t <= since && "past" }, el("time", clock.moment(e.t)), sentence(e, link))));
}
