// The end of the audit log, without the records of signing in and out.
import { feed } from "../shared/events.js";
import { wallClock } from "../shared/format.js";
import { get } from "./api.js";
import { live } from "./live.js";
import { jobLink } from "./route.js";
/** @import { AuditEvent } from "../shared/types.js" */

/** @param {{limit: number, queue?: string, job?: string}} filter @returns {Promise<{events: AuditEvent[]}>} */
export const lastEvents = (filter) => get("events", { last: true, ...filter });

/** @param {number} most How many lines to show; one may tell of several events. @param {string} [queue] */
export function activity(most, queue) {
  return live({ load: () => lastEvents({ limit: 100, queue }) }, ({ events }) =>
    feed(events.filter((e) => e.topic !== "token").reverse(), { clock: wallClock, link: jobLink, most }));
}
