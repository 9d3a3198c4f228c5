// A history's CTR or impressions over time. Pointing at it, or the arrow keys, read out one day or hour.

import { html, svg } from "./dom.js";
import { clockOf, compact, counted, dayOf, momentOf, percent, percents } from "./format.js";
import { empty } from "./parts.js";
import { across, cardWidth, linearScale, scaleFromZero } from "./scales.js";

const HOUR_MS = 3600000;
export const DAY_MS = 24 * HOUR_MS;
const LABEL_PIXELS = 72;
const HOUR_STEPS = [1, 2, 3, 6, 12];

let pointed = { id: null, start: null };

function point(id, bucket) {
  if (pointed.id === id && pointed.start === bucket?.start) return;
  pointed = { id: bucket ? id : null, start: bucket?.start };
  dispatchEvent(new Event("redraw"));
}

// Ticks are on the zone's midnights, or on its even hours if the span is short.
function timeTicks(fromMs, toMs, zone, isHourly) {
  const most = Math.max(Math.floor((cardWidth() - 50) / LABEL_PIXELS), 2);
  const everyHours = isHourly && HOUR_STEPS.find((step) => (toMs - fromMs) / HOUR_MS / step <= most);
  const ticks = [];
  for (let time = fromMs; time < toMs; time += HOUR_MS) {
    const clock = clockOf(time, zone);
    const hour = Number(clock.slice(0, 2));
    if (hour % (everyHours || 24) === 0) ticks.push({ time: time + (isHourly ? 0 : DAY_MS / 2), label: hour ? clock : dayOf(time, zone) });
  }
  return ticks.filter((_, index) => index % Math.ceil(ticks.length / (most + 1)) === 0);
}

// Buckets that follow one another. A line is not drawn across a gap.
function runsOf(buckets, lengthMs) {
  const runs = [];
  buckets.forEach((bucket, index) => {
    if (!index || bucket.ms - buckets[index - 1].ms > 1.5 * lengthMs) runs.push([]);
    runs.at(-1).push(bucket);
  });
  return runs;
}

function ctrMarks(buckets, x, y, lengthMs) {
  const at = (bucket, rate) => `${(100 * x(bucket.ms + lengthMs / 2)).toFixed(2)},${(100 - 100 * Math.min(y(rate), 1)).toFixed(2)}`;
  const runs = runsOf(buckets.filter((bucket) => bucket.impressions), lengthMs);
  const lines = runs.map((run) => [
    svg("polygon", { class: "band", points: [...run.map((each) => at(each, each.upper)), ...run.toReversed().map((each) => at(each, each.lower))].join(" ") }),
    svg("polyline", { class: "line", points: run.map((each) => at(each, each.mean)).join(" ") }),
  ]);
  const alone = runs.filter((run) => run.length === 1).map(([each]) => {
    const middle = across(x, each.ms + lengthMs / 2);
    return [svg("line", { class: "span", x1: middle, x2: middle, y1: down(y, each.lower), y2: down(y, each.upper) }), dot(middle, down(y, each.mean))];
  });
  return [svg("svg", { viewBox: "0 0 100 100", preserveAspectRatio: "none", overflow: "visible" }, lines), alone];
}

function deliveryMarks(buckets, x, y, lengthMs) {
  const slot = 100 * (x(x.low + lengthMs) - x(x.low));
  const width = slot > 1 ? 0.7 * slot : slot;
  const bars = buckets.map((each) => `M${100 * x(each.ms) + (slot - width) / 2} 100v${-100 * y(each.impressions)}h${width}V100z`);
  return svg("svg", { viewBox: "0 0 100 100", preserveAspectRatio: "none" }, svg("path", { class: "bars", d: bars.join("") }));
}

const down = (y, value) => across((each) => 1 - y(each), value);
const dot = (cx, cy) => svg("circle", { class: "dot", cx, cy, r: 3.5 });

function aheadMarks({ lower, mean, upper }, fromMs, x, y) {
  const [left, top] = [across(x, fromMs), down(y, upper)];
  const height = `${Math.max(100 * (Math.min(y(upper), 1) - y(lower)), 1)}%`;
  return svg("g", { class: "ahead" },
    svg("rect", { x: left, width: `${100 - 100 * x(fromMs)}%`, y: top, height }),
    svg("line", { x1: left, x2: "100%", y1: down(y, mean), y2: down(y, mean) }));
}

const onsetMark = (x, ms) => svg("line", { class: "onset", x1: across(x, ms), x2: across(x, ms), y1: 0, y2: "100%" });
const legend = (kind, text) => html("span", { class: `key ${kind}` }, text);

function readout(bucket, zone, isHourly) {
  const { mean, range } = percents(bucket);
  const counts = `${counted(bucket.clicks, "click")} in ${counted(bucket.impressions, "impression")}`;
  return [html("b", {}, (isHourly ? momentOf : dayOf)(bucket.ms, zone)), ` ${bucket.impressions ? `${mean} (${range}), ` : ""}${counts}`];
}

// `history` is an answer of the API, of which the last `spanMs` are drawn. `shows` is "ctr" or "impressions".
// `onsets` are times to mark, and `ahead` is a forecast with its `mean`, `lower`, `upper`, `spanMs` and `name`.
export function timeChart(id, history, { isHourly, spanMs, shows = "ctr", onsets = [], ahead = null }) {
  const [zone, lengthMs] = [history.time_zone, isHourly ? HOUR_MS : DAY_MS];
  const all = history.buckets.map((bucket) => ({ ...bucket, ms: Date.parse(bucket.start) }));
  if (!all.length) return empty(`These counts have no ${isHourly ? "hours" : "days"}, so there is nothing to draw.`);
  const endMs = all.at(-1).ms + lengthMs;
  const buckets = all.filter((bucket) => bucket.ms >= endMs - spanMs - lengthMs / 2);
  const x = linearScale(Math.min(buckets[0].ms, endMs - 6 * lengthMs), endMs + (ahead?.spanMs ?? 0), 1);
  const isCtr = shows === "ctr";
  // One bucket with a handful of impressions must not flatten all the others.
  const tops = buckets.map((each) => (isCtr ? Math.min(each.upper, 1.5 * each.mean) * (each.impressions > 0) : each.impressions));
  const y = scaleFromZero(Math.min(Math.max(...tops, ahead?.upper ?? 0), isCtr ? 1 : Infinity), isCtr ? 0 : 1);
  const marked = onsets.map(Date.parse).filter((ms) => ms >= x.low && ms <= x.high);
  const chosen = pointed.id === id && buckets.find((bucket) => bucket.start === pointed.start);

  const onpointermove = (event) => {
    const box = event.currentTarget.querySelector("svg").getBoundingClientRect();
    const ms = x.low + ((event.clientX - box.left) / box.width) * (x.high - x.low) - lengthMs / 2;
    point(id, buckets.reduce((best, each) => (Math.abs(each.ms - ms) < Math.abs(best.ms - ms) ? each : best)));
  };
  const onkeydown = (event) => {
    const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (step && !event.altKey) point(id, chosen ? (buckets[buckets.indexOf(chosen) + step] ?? chosen) : buckets.at(-1));
  };
  const leave = () => point(id, null);
  const middle = chosen && across(x, chosen.ms + lengthMs / 2);
  const label = `${isCtr ? "CTR" : "Impressions"} by ${isHourly ? "hour" : "day"}. The left and right arrow keys read each one.`;
  return [
    html("p", { class: "readout", "aria-live": "polite" }, chosen ? readout(chosen, zone, isHourly) : [
      isCtr ? legend("measured", "CTR and its range") : legend("delivered", `Each ${isHourly ? "hour" : "day"}`),
      marked.length > 0 && legend("began", "Change began"),
      ahead && legend("forecast", ahead.name),
    ]),
    html("div", { class: "chart", tabindex: 0, role: "img", "aria-label": label, onpointermove, onkeydown, onpointerleave: leave, onblur: leave },
      svg("svg", {},
        svg("g", { class: "left" }, y.ticks.map((tick) => [
          svg("line", { class: "grid", x2: "100%", y1: down(y, tick), y2: down(y, tick) }),
          svg("text", { x: -8, y: down(y, tick), dy: 4 }, isCtr ? percent(tick, 8) : compact(tick)),
        ])),
        svg("g", {}, timeTicks(x.low, x.high, zone, isHourly).map(({ time, label: text }) =>
          x(time) > 0.02 && x(time) < 0.97 && svg("text", { x: across(x, time), y: "100%", dy: 18 }, text))),
        svg("g", {}, (isCtr ? ctrMarks : deliveryMarks)(buckets, x, y, lengthMs)),
        svg("g", {}, ahead && aheadMarks(ahead, endMs, x, y), marked.map((ms) => onsetMark(x, ms))),
        chosen && svg("g", {}, svg("line", { class: "cursor", x1: middle, x2: middle, y2: "100%" }),
          dot(middle, down(y, isCtr ? chosen.mean : chosen.impressions))))),
  ];
}
