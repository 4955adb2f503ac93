// One job: why it stands where it does, what it asked for, its timeline and its output.
import { sum } from "../shared/cluster.js";
import { feed } from "../shared/events.js";
import { capital, count, duration, number, resources, wallClock as clock } from "../shared/format.js";
import { timeline, timelineKey } from "../shared/timeline.js";
import { el, h } from "../shared/view.js";
import { badge, card, empty, facts, notice, stateBadge } from "../shared/widgets.js";
import { Action } from "./action.js";
import { lastEvents } from "./activity.js";
import { alertBanner } from "./alerts.js";
import { get, now } from "./api.js";
import { situation } from "./jobs.js";
import { live } from "./live.js";
import { Logs } from "./logs.js";
import { jobLink, jobsLink, nodeLink, queueLink } from "./route.js";
/** @import { Resources } from "../shared/types.js" */
/** @import { Context, Explanation, Group, Job } from "./types.js" */

const MOST_EVENTS = 200;
const MOST_WORKERS = 8;

/** @param {Job} job */
const hasEnded = (job) => ["Succeeded", "Failed", "Cancelled", "Rejected"].includes(job.state);

/** @param {Job} job */
const pathOf = (job) => `jobs/${encodeURIComponent(job.id)}`;

/** @param {Job} job @param {Explanation} explanation */
function why(job, { place, waiting, expectedStart, exposure, evictableAt, warnings = [] }) {
  const pending = job.state === "Pending";
  const lasted = duration(Math.round(now() - job.since));
  const opening = pending ? `Waiting for ${lasted}` : job.state === "Preempting" ? "Stopping" : hasEnded(job) ? `${job.state} ${lasted} ago` : `Running for ${lasted}`;
  const tone = pending ? "warn" : ["Failed", "Rejected", "Preempting"].includes(job.state) ? "bad" : "accent";
  const details = [
    job.reason?.advice,
    pending && place && `it is number ${number(place)} of ${number(waiting)} in its queue`,
    pending && expectedStart && `it is expected to start by ${clock.moment(expectedStart)}`,
    !pending && exposure && `it may be evicted for ${exposure.join(" or ")}${evictableAt && evictableAt > now() ? `, from ${clock.moment(evictableAt)}` : ""}`,
    ...warnings,
  ];
  return notice(tone, el("p", el("strong", opening), situation(job) && `${job.reason || !job.workers ? ":" : ""} ${situation(job)}`),
    el("p.muted", details.map((text) => (text ? `${capital(text)}. ` : ""))));
}

/** @param {Group} group */
function request({ name, count: workers, min, shape }) {
  const each = [resources(shape.resources), shape.models?.join(" or "), shape.mig && `MIG ${shape.mig}`].filter(Boolean).join(", ");
  return el("div", name && `${name}: `, min && min < workers ? `${min} to ` : "", count(workers, "worker"), each && ` with ${each}`);
}

/** Not every server measures its jobs. @param {Job} job */
function realUse(job) {
  /** @returns {Promise<{jobs: {average?: Resources}[], note?: string}>} */
  const load = () => get("samples", { job: job.id }).catch(() => ({ jobs: [] }));
  return live({ load, of: job.id, every: 5000 }, ({ jobs, note }) =>
    (jobs[0]?.average ? `${resources(jobs[0].average)}, over the last minute` : el("span.muted", note ?? "not measured")));
}

/** @param {Job} job */
function particulars(job) {
  const { spec, workers = [] } = job;
  const places = workers.slice(0, MOST_WORKERS).map(({ node, gpus }) => el("div", el("a", { href: nodeLink(node) }, node), gpus && `, GPU ${gpus.join(", ")}`));
  return facts([
    ["Queue", el("a", { href: queueLink(job.queue) }, job.queue)],
    ["User", job.user],
    ["Array", spec.array && !job.members && el("a", { href: jobLink(spec.array.id) }, spec.array.id)],
    ["Asks for", spec.groups?.map(request)],
    ["Holds", places.length > 0 && [places, workers.length > MOST_WORKERS && `and ${workers.length - MOST_WORKERS} more`]],
    ["Really uses", places.length > 0 && realUse(job)],
    ["Priority", String(spec.priority ?? "")],
    ["Time limit", spec.timeLimit !== "never" && spec.timeLimit],
    ["Renewals", spec.renewals ? `at most ${spec.renewals}` : ""],
    ["On eviction", spec.pinned ? "it is never evicted" : spec.checkpoint ? "it keeps its work" : "it loses its work"],
    ["Submitted", clock.moment(job.submitted)],
    ["Runs", job.runs > 0 && `${job.runs}, with ${count(job.evictions, "eviction")}`],
    ["Command", job.command && el("code", job.command.map((word) => (/^[\w./=:@%+,-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`)).join(" "))],
    ["Output", job.output && el("code", job.output)],
  ]);
}

/** @param {Job} job @param {string} color */
function life(job, color) {
  return live({ load: () => lastEvents({ job: job.id, limit: MOST_EVENTS }), of: job.state }, ({ events }) => {
    const from = events[0]?.t ?? job.submitted;
    const to = Math.max(hasEnded(job) ? job.since : now(), events.at(-1)?.t ?? from);
    return [
      !job.members && [timeline(events, { from, to, color, clock }), el("div.ends", el("span", clock.moment(from)), timelineKey(color), el("span", clock.moment(to)))],
      el("div.window", { tabIndex: 0 }, feed(events.toReversed(), { clock })),
    ];
  });
}

/** @param {Job} job */
function actions(job) {
  const path = pathOf(job);
  const subject = job.members ? "every job of this array" : `job ${job.id}`;
  return el("div.row.push",
    h(Action, job.suspended ? { label: "Resume", path: `${path}/resume` } : { label: "Suspend", path: `${path}/suspend`, question: `Suspend ${subject}? It stops with notice, and waits until it is resumed.` }),
    h(Action, { label: "Cancel job", path: `${path}/cancel`, question: `Cancel ${subject}? It stops with notice, for good.` }));
}

/** @param {Job} job */
function members(job) {
  const states = Object.entries(job.members ?? {}).map(([state, jobs]) => `${number(jobs)} ${state.toLowerCase()}`);
  return card({ title: "Jobs of this array" }, empty(`${states.join(", ")}. List those that are `,
    el("a", { href: jobsLink({ array: job.id }) }, "current"), " or ", el("a", { href: jobsLink({ array: job.id, show: "ended" }) }, "ended"), "."));
}

/** @param {Context} context */
export function jobView({ item, palette, alerts }) {
  return live({ load: () => get(`jobs/${encodeURIComponent(item)}`) }, (/** @type {Job} */ job) => [
    el("div.row", el("h1", el("bdi", job.name || job.id)), el("span.muted", `${job.members ? "array" : "job"} ${job.id}`), stateBadge(job.state), job.suspended && badge("suspended"), !hasEnded(job) && actions(job)),
    // An explanation rehearses the future on the server, so it is asked for less often than the job.
    live({ load: () => get(`${pathOf(job)}/why`), of: `${job.state} ${job.reason?.kind}`, every: 15_000 },
      (/** @type {{explanation: Explanation}} */ { explanation }) => why(job, explanation)),
    alertBanner(alerts.filter((alert) => alert.job === job.id)),
    el("div.columns", card({ title: "Request" }, particulars(job)), card({ title: "Timeline" }, life(job, palette.of(job.queue)))),
    job.members ? members(job) : h(Logs, { key: job.id, path: pathOf(job), workers: sum(job.spec.groups ?? [], (group) => group.count) }),
  ]);
}
