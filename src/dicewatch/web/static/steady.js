// Keeps the page still under somebody's pointer, focus or selection, and takes them back to where they were.

import { show, showInPlace } from "./dom.js";

const HOLD_MS = 30_000; // a mouse that was left on a row must not stop the ranking for good
const page = document.getElementById("page");
let lastInput = { at: -Infinity, byKeyboard: false };

for (const type of ["pointermove", "pointerdown", "wheel", "keydown", "focusin"]) {
  const note = () => (lastInput = { at: performance.now(), byKeyboard: type === "keydown" || type === "focusin" });
  addEventListener(type, note, { passive: true });
}

// After one's own action, the page should show its result.
export const letGo = () => (lastInput.at = -Infinity);

function aimedAt() {
  if (performance.now() - lastInput.at > HOLD_MS) return null;
  const hovered = [...page.querySelectorAll("[data-rows] > :hover, a:hover, button:hover")].at(-1);
  const focused = page.querySelector("[data-rows] :focus");
  const selection = getSelection();
  const selected = !selection.isCollapsed && page.contains(selection.anchorNode) && selection.anchorNode.parentElement;
  return (lastInput.byKeyboard && focused) || hovered || focused || selected || null;
}

// `around` draws what stands above the page. Returns whether the order of rows is being held.
export function draw(content, around) {
  const anchor = aimedAt();
  const before = anchor?.getBoundingClientRect().top;
  around();
  (anchor ? showInPlace : show)(page, content);
  const moved = anchor?.isConnected ? anchor.getBoundingClientRect().top - before : 0;
  page.style.minHeight = anchor ? `${scrollY + Math.max(moved, 0) + innerHeight - page.offsetTop}px` : "";
  if (moved) scrollBy(0, moved);
  return Boolean(anchor);
}

history.scrollRestoration = "manual";

const rowOf = (node) => node.closest("[data-key]")?.dataset.key;

// For when Back leads here again.
export function notePlace(target = document.activeElement) {
  const link = page.contains(target) ? target.closest("a") : null;
  const aimed = link && { href: link.getAttribute("href"), row: rowOf(link), top: link.getBoundingClientRect().top };
  history.replaceState({ scroll: scrollY, link: aimed }, "");
}

// The list may have changed meanwhile, so the link counts for more than the distance scrolled.
export function returnTo(place) {
  scrollTo(0, place.scroll);
  const same = (link) => link.getAttribute("href") === place.link.href && rowOf(link) === place.link.row;
  const link = place.link && [...page.querySelectorAll("a")].find(same);
  if (!link) return;
  scrollBy(0, link.getBoundingClientRect().top - place.link.top);
  link.focus({ preventScroll: true });
}

// So that the browser scrolls a focused link clear of whatever sticks to the top.
const sticky = [...document.querySelectorAll(".top, .notices")];
const clearance = new ResizeObserver(() => {
  const height = Math.max(...sticky.map((part) => part.offsetHeight));
  document.documentElement.style.scrollPaddingTop = `${height + 12}px`;
});
sticky.forEach((part) => clearance.observe(part));
