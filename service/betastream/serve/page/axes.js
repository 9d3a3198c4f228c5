// A scale maps a value to the range 0 to 1, and knows its ticks.

import { svg } from "./dom.js";

export function linearScale(low, high, count = 4, smallestStep = 0) {
  const rough = Math.max((high - low) / count, smallestStep) || 1;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((each) => each * power >= rough * 0.7);
  const first = Math.ceil(low / step);
  const ticks = Array.from({ length: Math.floor(high / step) - first + 1 }, (_, index) => (first + index) * step + 0);
  return Object.assign((value) => (value - low) / (high - low || 1), { ticks, low, high });
}

// CTRs of 0.02% and 30% can only share an axis in powers of ten.
export function scaleFor(intervals) {
  const high = Math.max(...intervals.map((each) => each.upper));
  const low = Math.min(...intervals.map((each) => Math.max(each.lower, each.mean / 10)));
  if (high < 30 * low) return linearScale(low - (high - low) / 20, high + (high - low) / 20, 3);
  const [first, last] = [Math.log10(low) - 0.1, Math.log10(high) + 0.1];
  const every = Math.ceil((last - first) / (innerWidth < 600 ? 3 : 5));
  const ticks = [];
  for (let power = Math.ceil(first); power <= last; power += every) ticks.push(10 ** power);
  return Object.assign((value) => (Math.log10(value) - first) / (last - first), { ticks });
}

const across = (scale, value) => `${100 * Math.min(Math.max(scale(value), 0), 1)}%`;

export const tickLabels = (scale, label) =>
  svg("svg", { height: 14 }, scale.ticks.map((tick) => svg("text", { x: across(scale, tick), y: 11 }, label(tick, 8))));

export function intervalBar(scale, { lower, mean, upper }, label, doubtful) {
  const [x1, x2] = [across(scale, lower), across(scale, upper)];
  return svg("svg", { height: 18, class: doubtful ? "doubtful" : "", role: "img" },
    svg("title", {}, `${label(lower)} to ${label(upper)}`),
    scale.ticks.map((tick) => svg("line", { class: "grid", x1: across(scale, tick), x2: across(scale, tick), y2: 18 })),
    svg("line", { class: "span", x1, x2, y1: 9, y2: 9 }),
    svg("circle", { class: "mean", cx: across(scale, mean), cy: 9, r: 3.5 }));
}
