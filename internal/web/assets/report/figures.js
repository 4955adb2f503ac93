// The figures of a run, as `allot sim` prints them, and those of several runs side by side.
import { count, duration, number, percent, virtualClock } from "../shared/format.js";
import { Paged } from "../shared/paged.js";
import { treeLabel } from "../shared/queue-tree.js";
import { Trends } from "../shared/trends.js";
import { fairness, fairnessTile } from "../shared/usage.js";
import { el, h } from "../shared/view.js";
import { card, name, table, tiles } from "../shared/widgets.js";
/** @import { Palette } from "../shared/palette.js" */
/** @import { Figures, Result, Run } from "./types.js" */
/** @import { Column } from "../shared/widgets.js" */

const WAIT = "A job's end, less its submission, less the work that it kept.";

/** @param {Figures} f @param {"mean" | "p50" | "p95"} which */
const wait = (f, which) => (f.jobs === f.rejected ? number(null) : (f.wait.atLeast && f.wait[which] !== null ? "≥ " : "") + duration(f.wait[which]));

/** @param {number} seconds */
const hours = (seconds) => number(seconds / 3600);

/** @param {Run} run */
export function headline({ result: { total }, usage }) {
  return tiles([
    { label: "Allocation", value: percent(total.allocation), note: `${hours(total.allocatedGpuSeconds)} GPU-hours, ${hours(total.borrowedGpuSeconds)} borrowed` },
    { label: "Mean wait", value: wait(total, "mean"), note: `p95 ${wait(total, "p95")}` },
    { label: "Jobs", value: number(total.jobs), note: `${number(total.succeeded)} succeeded` },
    { label: "Evictions", value: number(total.evictions), note: `${hours(total.lostGpuSeconds)} GPU-hours lost` },
    ...(usage ? [fairnessTile(usage)] : []),
  ]);
}

/** @param {Run} run @param {Palette} palette */
export function figures(run, palette) {
  const { result } = run;
  const usage = new Map(run.usage?.queues.map((row) => [row.queue, row]));
  /** @type {Column<Figures>[]} */
  const columns = [
    { title: "Queue", cell: (f) => (f.queue ? treeLabel(f.queue, palette) : "Total") },
    { title: "Jobs", kind: "number", cell: (f) => number(f.jobs) },
    { title: "Mean wait", about: WAIT, kind: "number", cell: (f) => wait(f, "mean") },
    { title: "p50", kind: "number", cell: (f) => wait(f, "p50") },
    { title: "p95", kind: "number", cell: (f) => wait(f, "p95") },
    { title: "Allocation", kind: "number", cell: (f) => percent(f.allocation) },
    { title: "GPU-hours", kind: "number", cell: (f) => hours(f.allocatedGpuSeconds) },
    { title: "Borrowed", kind: "number", cell: (f) => hours(f.borrowedGpuSeconds) },
    { title: "Lost", kind: "number", cell: (f) => hours(f.lostGpuSeconds) },
    { title: "Evictions", kind: "number", cell: (f) => number(f.evictions) },
    { title: "Fairness", about: "GPU time received over GPU time entitled.", kind: "number", cell: (f) => fairness(usage.get(f.queue)?.fairnessRatio) },
  ];
  /** @param {number} from @param {number} to */
  const draw = (from, to) => table(columns, [...result.queues.slice(from, to), result.total], (f) => ({ class: f.queue ? "" : "total" }));
  return card({ title: "Figures", about: "a wait includes the time lost to evictions" }, h(Paged, { total: result.queues.length, size: 50, draw }));
}

/** @param {Run[]} runs @param {Palette} palette */
export function comparison(runs, palette) {
  /** @type {[string, (result: Result) => string][]} */
  const totals = [
    ["Allocation", (r) => percent(r.total.allocation)],
    ["Mean wait", (r) => wait(r.total, "mean")],
    ["p50 wait", (r) => wait(r.total, "p50")],
    ["p95 wait", (r) => wait(r.total, "p95")],
    ["Succeeded", (r) => count(r.total.succeeded, "job")],
    ["Rejected", (r) => count(r.total.rejected, "job")],
    ["Evictions", (r) => number(r.total.evictions)],
    ["GPU-hours lost", (r) => hours(r.total.lostGpuSeconds)],
    ["Ends at", (r) => duration(r.end)],
  ];
  /** @template Row @param {(result: Result, row: Row) => import("../shared/view.js").Child} cell @returns {Column<Row>[]} */
  const byRun = (cell) => runs.map((run) => ({ title: name(run.name), kind: "number", cell: (row) => cell(run.result, row) }));
  const paths = [...new Set(runs.flatMap((run) => run.result.queues.map((f) => f.queue ?? "")))];
  /** @param {Result} result @param {string} path */
  function waits(result, path) {
    const f = result.queues.find((row) => row.queue === path);
    return f && f.jobs > f.rejected && [wait(f, "mean"), el("span.muted", ` / ${wait(f, "p95")}`)];
  }
  /** @param {number} from @param {number} to */
  const draw = (from, to) => table([{ title: "Queue", cell: (path) => treeLabel(path, palette) }, ...byRun(waits)], paths.slice(from, to));
  const until = Math.max(...runs.map((run) => run.series?.t.at(-1) ?? 0));
  const least = Math.max(...runs.flatMap((run) => run.series?.capacity.map(Number) ?? []));
  return el("div.columns", { id: "comparison" },
    card({ title: "Side by side", about: "the same jobs under each configuration" },
      table([{ title: "Figure", cell: ([label]) => label }, ...byRun((result, /** @type {typeof totals[0]} */ [, read]) => read(result))], totals)),
    card({ title: "Waits by queue", about: "mean / p95" }, h(Paged, { total: paths.length, size: 9, draw })),
    runs.map(({ name: title, series }) => series && new Trends(series, palette, virtualClock).allocation(`GPUs held under ${title}`, { until, least })));
}
