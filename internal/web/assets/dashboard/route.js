// The address says what is shown: #/view/item?query.
import { queryOf } from "./api.js";

export function currentRoute() {
  const [, view = "", item = "", query = ""] = /^#\/([^/?]*)(?:\/([^?]*))?(?:\?(.*))?$/.exec(location.hash) ?? [];
  try {
    return { view, item: decodeURIComponent(item), query: new URLSearchParams(query) };
  } catch {
    return { view, item, query: new URLSearchParams(query) };
  }
}

/** Changes one part of the query, and adds nothing to the browser's history. @param {string} key @param {string} value */
export function setQuery(key, value) {
  const query = { ...Object.fromEntries(currentRoute().query), [key]: value };
  history.replaceState(null, "", (location.hash.split("?")[0] || "#/") + queryOf(query));
  dispatchEvent(new HashChangeEvent("hashchange"));
}

/** @param {string} view @returns {(item: string) => string} */
const linkIn = (view) => (item) => `#/${view}/${encodeURIComponent(item)}`;

export const jobLink = linkIn("jobs");
export const queueLink = linkIn("queues");
export const nodeLink = linkIn("nodes");

/** @param {Record<string, string>} filter */
export const jobsLink = (filter) => `#/jobs${queryOf(filter)}`;
