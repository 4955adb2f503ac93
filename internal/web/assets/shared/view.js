// Builds elements. Preact writes every string as text, and keeps focus and selection when a view is drawn again.
import { Component, Fragment, h, isValidElement, render } from "../vendor/preact/preact.module.js";

export { Component, Fragment, h, render };

/** @typedef {import("../vendor/preact/preact.module.js").Child} Child */

/**
 * @param {string} selector A tag and its classes: "section.card".
 * @param {...(Child | Record<string, unknown>)} rest The attributes, if there are any, and then the children.
 * @returns {Child}
 */
export function el(selector, ...rest) {
  const [tag, ...classes] = selector.split(".");
  const first = rest[0];
  const hasAttributes = typeof first === "object" && first !== null && !Array.isArray(first) && !isValidElement(first);
  const attributes = /** @type {Record<string, unknown>} */ (hasAttributes ? rest.shift() : {});
  const all = [...classes, attributes.class].filter(Boolean).join(" ");
  return h(tag, { ...attributes, class: all || undefined }, .../** @type {Child[]} */ (rest));
}
