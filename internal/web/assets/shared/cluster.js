// Adds up what the lists of queues and nodes say.
import { amount } from "./format.js";
import { depthOf } from "./palette.js";
/** @import { NodeStatus, Queue } from "./types.js" */

/** @template Item @param {Item[]} items @param {(item: Item) => number} value */
export const sum = (items, value) => items.reduce((total, item) => total + value(item), 0);

/** The queues whose totals cover the whole tree. @param {Queue[]} queues */
export const tops = (queues) => queues.filter((q) => depthOf(q.path) === 0);

/** What the nodes that are up offer, by resource, GPUs first. @param {NodeStatus[]} nodes */
export function capacityOf(nodes) {
  const capacity = new Map([["gpu", 0]]);
  /** @param {string} name @param {number} more */
  const add = (name, more) => capacity.set(name, (capacity.get(name) ?? 0) + more);
  for (const { node, allocatable } of nodes) {
    for (const card of node.cards ?? []) if (card.model) add(`gpu/${card.model}`, node.down || card.out ? 0 : 1);
    for (const name in allocatable) if (!name.startsWith("gpu/")) add(name, node.down ? 0 : amount(allocatable, name));
  }
  if (!capacity.get("gpu") && capacity.size > 1 && !nodes.some((n) => n.node.cards)) capacity.delete("gpu");
  return capacity;
}

/** The resource that the drawings show first. @param {Map<string, number>} capacity */
export const mainResource = (capacity) => (capacity.has("gpu") || !capacity.has("cpu") ? "gpu" : "cpu");
