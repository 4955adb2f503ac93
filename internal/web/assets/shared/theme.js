// Light or dark: as the system has it, or as the reader chooses.
import { el } from "./view.js";

const KEY = "allot.theme";
const root = document.documentElement;
const system = matchMedia("(prefers-color-scheme: dark)");

/** Has a "change" event, for whatever is drawn on a canvas. */
export const theme = new EventTarget();
system.addEventListener("change", () => theme.dispatchEvent(new Event("change")));

try {
  root.dataset.theme = localStorage.getItem(KEY) ?? "";
} catch {
  // A browser may deny storage, and then the choice lasts as long as the page.
}

function toggle() {
  const wanted = (root.dataset.theme ? root.dataset.theme === "dark" : system.matches) ? "light" : "dark";
  root.dataset.theme = (wanted === "dark") === system.matches ? "" : wanted;
  theme.dispatchEvent(new Event("change"));
  try {
    localStorage.setItem(KEY, root.dataset.theme);
  } catch {
    // As above.
  }
}

export function themeButton() {
  const label = "Switch between light and dark";
  return el("button.quiet", { onClick: toggle, title: label, "aria-label": label },
    el("svg", { width: 16, height: 16, viewBox: "0 0 16 16", display: "block", "aria-hidden": true },
      el("circle", { cx: 8, cy: 8, r: 6.5, fill: "none", stroke: "currentColor", "stroke-width": 1.5 }),
      el("path", { d: "M8 1.5a6.5 6.5 0 0 1 0 13z", fill: "currentColor" })));
}

/** Returns what a CSS colour comes to now, in a form that a canvas takes. @param {string} color */
export function resolve(color) {
  const probe = document.body.appendChild(document.createElement("i"));
  probe.style.color = color;
  const resolved = getComputedStyle(probe).color;
  probe.remove();
  return resolved;
}
