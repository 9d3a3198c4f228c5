// Draws the view that the address names, again whenever the address or an answer changes.

import { adView } from "./ad.js";
import { adList } from "./ads.js";
import { hasToken } from "./api.js";
import { campaignView } from "./campaign.js";
import { html, show } from "./dom.js";
import { apology, bar, brand, footer, signIn } from "./frame.js";
import { useIncidents } from "./incidents.js";
import { keepOneStopPerTable, listenToKeys } from "./keyboard.js";
import { overview } from "./overview.js";
import { HEARTBEAT, beginDrawing, keepCurrent, use } from "./resources.js";
import { followAddress, state } from "./route.js";
import { segmentView } from "./segments.js";

const TYPING_PAUSE_MS = 150;

let isPointerDown = false;
let needsToken = false;
let timer = null;
// Where to scroll to. A view that is still loading may be too short for that, so it is tried until it succeeds.
let place = null;

function chosenView({ data: summary, failure }) {
  if (failure && !summary) return apology("There is nothing to show yet", "This view appears as soon as the service answers.");
  const { ad, campaign, segment, view } = state();
  if (ad) return { key: `ad ${ad}`, ...adView(ad) };
  if (campaign !== undefined) return { key: `campaign ${campaign}`, ...campaignView(campaign) };
  if (segment) return { key: `segment ${segment}`, ...segmentView(segment) };
  return view === "ads" ? { key: "ads", ...adList(summary) } : { key: "overview", ...overview(summary) };
}

// A fault in one view must not freeze the bar, which says whether the page is live.
function safeView(summary) {
  try {
    return chosenView(summary);
  } catch (error) {
    reportError(error);
    return apology("This view could not be drawn", "That is a fault in betastream. The browser's console has the details.");
  }
}

function draw() {
  clearTimeout(timer);
  timer = null;
  beginDrawing();
  const summary = use("v1/summary", {}, HEARTBEAT);
  // The form stays until a token has been accepted.
  needsToken = summary.failure?.status === 401 || (needsToken && (summary.failure !== null || !summary.data));
  const view = needsToken ? signIn(hasToken() && summary.failure?.status === 401) : safeView(summary);
  const incidents = !needsToken && useIncidents().data?.incidents.length;
  const regions = {
    header: needsToken ? html("div", { class: "bar" }, brand()) : bar(summary, view.key),
    main: html("div", { class: "view", "data-key": view.key }, view.content),
    footer: !needsToken && footer(summary.data),
  };
  for (const [name, content] of Object.entries(regions)) show(document.querySelector(name), content);
  document.title = `${incidents ? `(${incidents}) ` : ""}${view.title} · betastream`;
  keepOneStopPerTable();
  if (place) scrollTo(0, place.scrollY);
  if (Math.abs(scrollY - place?.scrollY) < 1 || !document.querySelector(".loading")) place = null;
}

// A row must not move between the press and the release of a click.
function drawSoon() {
  timer ??= setTimeout(() => {
    timer = null;
    if (isPointerDown) drawSoon();
    else draw();
  }, 16);
}

function navigated(wanted, { isTyping = false } = {}) {
  if (isTyping) {
    clearTimeout(timer);
    timer = setTimeout(draw, TYPING_PAUSE_MS);
    return;
  }
  place = wanted;
  draw();
  if (!wanted) return;
  const left = [...document.querySelectorAll("main a")].find((link) => link.getAttribute("href") === wanted.focused && link.getBoundingClientRect().bottom > 0);
  (left ?? document.querySelector("h1")).focus({ preventScroll: true });
}

addEventListener("pointerdown", (event) => (isPointerDown = event.button === 0 && event.target.closest("tbody, ul") !== null));
for (const name of ["pointerup", "pointercancel", "blur"]) addEventListener(name, () => (isPointerDown = false));
for (const name of ["wheel", "pointerdown", "touchmove", "keydown"]) addEventListener(name, () => (place = null), { passive: true });
for (const name of ["redraw", "resize"]) addEventListener(name, drawSoon);
listenToKeys();
keepCurrent(drawSoon);
followAddress(navigated);
