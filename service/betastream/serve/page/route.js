// All that the reader has chosen is in the address, after the #. Each history entry also keeps its scroll position.

import { queryOf } from "./api.js";

let onNavigate;

export const state = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
// The period goes along from one view to the next.
export const linkTo = (wanted) => `#${queryOf({ ...wanted, days: state().days })}`;
export const linkWith = (changes) => `#${queryOf({ ...state(), ...changes })}`;
export const canGoBack = () => history.state?.cameFromPage === true;

function notePlace() {
  const focused = document.activeElement.closest("a")?.getAttribute("href");
  history.replaceState({ ...history.state, scrollY, focused }, "");
}

// With `stays`, the view is the same one with other choices, and does not scroll.
export function go(link, { stays = false } = {}) {
  notePlace();
  if (link !== (location.hash || "#")) history.pushState({ cameFromPage: !stays || canGoBack() }, "", link);
  onNavigate(stays ? null : { scrollY: 0 });
}

// For typing, of which each letter must not become a step in the history.
export function amend(changes) {
  history.replaceState(history.state, "", linkWith(changes));
  onNavigate(null, { isTyping: true });
}

// `draw` gets the place to return to, or null to stay.
export function followAddress(draw) {
  onNavigate = draw;
  history.scrollRestoration = "manual";
  addEventListener("popstate", () => draw({ scrollY: 0, ...history.state }));
  addEventListener("scrollend", notePlace);
  addEventListener("click", (event) => {
    const isSelecting = !getSelection().isCollapsed && !event.target.closest("a");
    const link = event.target.closest("a") ?? event.target.closest("tbody tr")?.querySelector("a");
    const isPlain = !(event.ctrlKey || event.metaKey || event.shiftKey || event.altKey || event.defaultPrevented);
    if (!isPlain || isSelecting || !link?.getAttribute("href").startsWith("#")) return;
    event.preventDefault();
    link.focus({ preventScroll: true });
    go(link.getAttribute("href"), { stays: link.hasAttribute("data-stays") });
  });
  draw(history.state?.scrollY ? { scrollY: history.state.scrollY } : null);
}
