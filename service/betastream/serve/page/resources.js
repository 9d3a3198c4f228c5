// The answers that the page shows, by URL. A view asks for them with `use` while it is drawn, and is drawn again when
// one arrives. So no view can show an answer that was meant for another.

import { request, urlOf } from "./api.js";

const OFTEN = { everyMs: 2000, timeoutMs: 30000 };
// The tab's title shows this, so it goes on, slowly, while the tab is hidden.
export const ALWAYS = { ...OFTEN };
export const SELDOM = { everyMs: 15000, timeoutMs: 60000 };
// The summary tells whether the service is there, so a hung one must fail it soon.
export const HEARTBEAT = { everyMs: 1500, timeoutMs: 3500 };
// An answer that no view has used for this long is dropped. Until then, going back needs no request.
const KEPT_MS = 300000;
// A slow answer is asked for at most this share of the time, to spare a large store.
const MOST_BUSY = 0.1;
// An answer that should have been replaced this long ago is no longer passed off as live.
const OVERDUE_MS = 10000;
const HIDDEN_PAUSE_MS = 30000;

const resources = new Map();
let inUse = new Set();
let onChange;

async function load(url, resource) {
  const began = Date.now();
  resource.isLoading = true;
  try {
    resource.data = await request(url, resource.pace.timeoutMs);
    resource.failure = null;
  } catch (failure) {
    resource.failure = failure;
    if (failure.status === 404) resource.data = null;
  }
  // One slow answer may be a hiccup, so the quicker of the last two counts.
  const tookMs = resource.pace === HEARTBEAT ? 0 : Math.min(Date.now() - began, resource.tookMs ?? 0);
  resource.tookMs = Date.now() - began;
  // A request that is refused as wrong stays so, but the service may be back at any moment.
  const { everyMs } = resource.failure && resource.failure.status !== 422 ? OFTEN : resource.pace;
  resource.dueAt = Date.now() + Math.max(everyMs, Math.min(tookMs / MOST_BUSY, resource.failure ? SELDOM.everyMs : Infinity));
  resource.isLoading = false;
  onChange();
}

function isDue({ isLoading, dueAt, pace }) {
  const pauseMs = !document.hidden || !dueAt ? 0 : pace === ALWAYS ? HIDDEN_PAUSE_MS : Infinity;
  return !isLoading && dueAt + pauseMs <= Date.now();
}

// Returns `data` and `failure`, which are both null while the first answer is on its way.
export function use(path, parameters = {}, pace = OFTEN) {
  const url = urlOf(path, parameters);
  if (!resources.has(url)) resources.set(url, { data: null, failure: null, pace, dueAt: 0 });
  const resource = resources.get(url);
  resource.usedAt = Date.now();
  inUse.add(url);
  if (isDue(resource)) load(url, resource);
  return resource;
}

// Stands in for a resource that cannot be asked for until `earlier` has come.
export const after = (earlier) => ({ data: null, failure: earlier.failure });

// What is wrong with the answers on the screen: the `failure` to refresh one, or that one `isOverdue`.
export function staleness() {
  const shown = [...inUse].map((url) => resources.get(url)).filter((resource) => resource?.data);
  return { failure: shown.find((each) => each.failure)?.failure, isOverdue: shown.some((each) => Date.now() - each.dueAt > OVERDUE_MS) };
}

export const beginDrawing = () => (inUse = new Set());
export const forgetAll = () => resources.clear();

export function keepCurrent(draw) {
  onChange = draw;
  setInterval(() => {
    for (const [url, resource] of resources) {
      if (!inUse.has(url) && Date.now() - resource.usedAt > KEPT_MS) resources.delete(url);
      else if (inUse.has(url) && isDue(resource)) load(url, resource);
    }
  }, 250);
}
