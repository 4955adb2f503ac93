// The map of nodes, and one node in full.
import { amount, bytes, count, number, quantity, resourceName, resources, wallClock } from "../shared/format.js";
import { NodeMap, holderName, holdersOf, patternOf } from "../shared/node-map.js";
import { contains } from "../shared/palette.js";
import { el, h } from "../shared/view.js";
import { badge, card, empty, facts, key, meter, name, notice, search, select, stateBadge, swatch, table } from "../shared/widgets.js";
import { Action } from "./action.js";
import { alertBanner } from "./alerts.js";
import { get } from "./api.js";
import { live } from "./live.js";
import { jobLink, nodeLink, setQuery } from "./route.js";
/** @import { Palette } from "../shared/palette.js" */
/** @import { Holder, NodeStatus } from "../shared/types.js" */
/** @import { Child } from "../shared/view.js" */
/** @import { Column } from "../shared/widgets.js" */
/** @import { CardUsage, Context, Drain } from "./types.js" */

/** @param {(list: {nodes: NodeStatus[], drains?: Drain[]}) => Child} draw */
export const withNodes = (draw) => live({ load: () => get("nodes") }, draw);

/** @param {Context} context */
export function nodesView({ palette, query, queues }) {
  const text = query.get("search") ?? "";
  const queue = query.get("queue") ?? "";
  /** @param {NodeStatus} status */
  function matches({ node, holders = [] }) {
    const texts = [node.name, node.cards?.[0].model, ...Object.entries(node.labels ?? {}).map((label) => label.join("="))];
    return texts.some((t) => t?.toLowerCase().includes(text.trim().toLowerCase())) && (!queue || holders.some((holder) => contains(queue, holder.queue ?? "")));
  }
  return [
    el("div.row", el("h1", "Nodes"), el("div.row.push",
      select("Queue", [["", "All queues"], ...queues.map((q) => /** @type {[string, string]} */ ([q.path, q.path]))], queue, (path) => setQuery("queue", path)),
      search("Name, model or label", text, (value) => setQuery("search", value)))),
    withNodes(({ nodes }) => {
      const found = nodes.filter(matches);
      return card({ title: "Cards by tenant", about: `${number(found.length)} of ${number(nodes.length)} nodes` }, h(NodeMap, { nodes: found, palette, most: 220, link: nodeLink }));
    }),
  ];
}

/** @param {Holder} holder */
const holderLabel = (holder) => (holder.job ? el("a", { href: jobLink(holder.job) }, name(holderName(holder))) : name(holderName(holder)));

/** @param {NodeStatus} status @param {CardUsage[]} samples @param {Palette} palette */
function cards(status, samples, palette) {
  const rows = (status.node.cards ?? []).map((gpu, index) => ({ ...gpu, index, sample: samples.find((s) => s.node === status.node.name && s.index === index) }));
  /** @type {Column<typeof rows[0]>[]} */
  const measured = [
    { title: "Busy", kind: "number", cell: ({ sample }) => sample?.busyPercent !== undefined && `${sample.busyPercent}%` },
    { title: "Memory used", kind: "number", cell: ({ sample }) => sample?.memoryUsed !== undefined && bytes(sample.memoryUsed) },
    { title: "Temperature", kind: "number", cell: ({ sample }) => sample?.celsius !== undefined && `${sample.celsius} °C` },
  ];
  return table([
    { title: "Card", cell: (gpu) => [`GPU ${gpu.index} `, gpu.out && badge(gpu.out, "bad"), gpu.mig && badge("MIG")] },
    { title: "Model", cell: (gpu) => [gpu.model, gpu.memory && bytes(gpu.memory)].filter(Boolean).join(", ") },
    {
      title: "Held by", kind: "widest",
      cell: ({ index }) => holdersOf(status, index).length > 0 && key(holdersOf(status, index).map((holder) => [swatch(palette.of(holder.queue), patternOf(holder)), holderLabel(holder)])),
    },
    ...(rows.some((row) => row.sample) ? measured : []),
  ], rows);
}

/** @param {Holder[]} holders */
const holderTable = (holders) => table([
  { title: "Job", cell: holderLabel },
  { title: "Queue", cell: (holder) => holder.queue && name(holder.queue) },
  { title: "User", cell: (holder) => holder.user && name(holder.user) },
  { title: "State", cell: (holder) => (holder.reserved ? badge("Reserved") : holder.state && stateBadge(holder.state)) },
  { title: "Holds", kind: "wide", cell: (holder) => resources(holder.placement.resources) },
], holders);

/** Not every server measures its cards. @returns {Promise<{cards: CardUsage[]}>} */
const loadSamples = () => get("samples").catch(() => ({ cards: [] }));

/** @param {Context} context */
export function nodeView({ item, palette, alerts, info }) {
  return withNodes(({ nodes, drains = [] }) => {
    const status = nodes.find((other) => other.node.name === item);
    if (!status) return notice("bad", `There is no node "${item}". `, el("a", { href: "#/nodes" }, "See those that there are."));
    const { node, used, allocatable = {}, holders = [], stranded = [] } = status;
    const own = drains.filter((drain) => drain.node === item);
    const path = `nodes/${encodeURIComponent(item)}`;
    const action = own.some((drain) => drain.card === undefined)
      ? { label: "Undrain", path: `${path}/undrain` }
      : { label: "Drain", path: `${path}/drain`, question: `Drain ${item}? Its jobs run on, and it takes no more.` };
    return [
      el("div.row", el("h1", el("bdi", item)), node.down ? badge("down", "bad") : node.cordoned && badge("drained", "warn"), info.caller.admin && el("div.push", h(Action, action))),
      alertBanner(alerts.filter((alert) => alert.node === item)),
      own.map(({ card: index, by, since, reason }) => notice("warn", el("strong", index === undefined ? "Drained" : `GPU ${index} drained`), ` by ${by} at ${wallClock.moment(since)}`, reason && `: ${reason}`)),
      el("div.columns",
        card({ title: "Resources" }, table([
          { title: "Resource", cell: resourceName },
          { title: "Held", kind: "wide", cell: (r) => meter(amount(used, r) / amount(allocatable, r), "var(--accent)") },
          { title: "Amount", kind: "number", cell: (r) => `${quantity(r, amount(used, r))} of ${quantity(r, amount(allocatable, r))}` },
        ], Object.keys(allocatable).filter((r) => !r.startsWith("gpu/")))),
        card({ title: "Labels and waste" }, facts([
          ...Object.entries(node.labels ?? {}),
          ["Free but unusable", stranded.length > 0 ? stranded.map((part) => el("div", `${count(part.gpu, "GPU")}: ${part.cause}`)) : "none"],
        ]))),
      node.cards && card({ title: "Cards" }, live({ load: loadSamples, every: 5000 }, (samples) => cards(status, samples.cards, palette))),
      card({ title: "Workers and reservations" }, holders.length > 0 ? holderTable(holders) : empty("Nothing is here.")),
    ];
  });
}
