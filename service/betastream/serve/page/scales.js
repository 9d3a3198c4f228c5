// A scale maps a value to the range 0 to 1, and knows its ticks.

// With at most `most` steps between ticks, each 1, 2 or 5 times a power of ten.
function stepFor(span, most, smallest = 0) {
  const rough = Math.max(span / Math.max(most, 1), smallest) || 1;
  const power = 10 ** Math.floor(Math.log10(rough));
  return power * [1, 2, 5, 10].find((each) => each * power >= rough);
}

export function linearScale(low, high, most, smallestStep = 0) {
  const step = stepFor(high - low, most, smallestStep);
  const first = Math.ceil(low / step - 1e-9);
  const count = Math.floor(high / step + 1e-9) - first + 1;
  // Adding 0 turns -0 into 0.
  const ticks = Array.from({ length: count }, (_, index) => (first + index) * step + 0);
  return Object.assign((value) => (value - low) / (high - low || 1), { ticks, low, high });
}

// From 0 to the first tick that is not below `highest`.
export function scaleFromZero(highest, smallestStep = 0) {
  const step = stepFor(highest, 4, smallestStep);
  return linearScale(0, Math.max(Math.ceil(highest / step), 1) * step, 4, step * 0.99);
}

// CTRs of 0.02% and 30% can only share an axis in powers of ten.
export function scaleFor(intervals) {
  const high = Math.max(...intervals.map((each) => each.upper));
  const low = Math.max(Math.min(...intervals.map((each) => each.mean)), high / 1e4);
  const lowest = Math.min(...intervals.map((each) => each.lower));
  if (high < 50 * low) {
    const scale = linearScale(lowest, high, 6);
    return Object.assign(scale, { ticks: [...new Set([scale.ticks[0], scale.ticks.at(-1)])] });
  }
  const [first, last] = [Math.log10(low) - 0.3, Math.log10(high) + 0.1];
  const ticks = [];
  for (let power = Math.ceil(first); power <= last; power += Math.ceil((last - first) / 3)) ticks.push(10 ** power);
  return Object.assign((value) => (Math.log10(value) - first) / (last - first), { ticks });
}

export const across = (scale, value) => `${(100 * Math.min(Math.max(scale(value), 0), 1)).toFixed(2)}%`;

// About the width of a card's content. Two cards share a row where style.css has room for them.
export function cardWidth() {
  const width = document.querySelector("main").clientWidth;
  return (width > 900 ? width / 2 : width) - 70;
}
