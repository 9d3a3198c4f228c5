// Distributions: that of an ad's true CTR, and that of its clicks to come.

import { svg } from "./dom.js";
import { counted, percent, whole } from "./format.js";
import { cardWidth, linearScale } from "./scales.js";

const POINTS = 240;
const CHARACTER_PIXELS = 7.5;

function logGamma(x) {
  if (x < 10) return logGamma(x + 1) - Math.log(x);
  return (x - 0.5) * Math.log(x) - x + Math.log(2 * Math.PI) / 2 + 1 / (12 * x);
}

function betaDensity({ alpha, beta }) {
  const constant = logGamma(alpha + beta) - logGamma(alpha) - logGamma(beta);
  return (x) => Math.exp(constant + (alpha - 1) * Math.log(x) + (beta - 1) * Math.log1p(-x));
}

// With as many ticks as their labels have room for.
function labelledScale(low, high, label, smallestStep) {
  const longest = Math.max(...linearScale(low, high, 8, smallestStep).ticks.map((tick) => label(tick, 10).length), 4);
  return linearScale(low, high, Math.min(cardWidth() / ((longest + 3) * CHARACTER_PIXELS), 8), smallestStep);
}

function frame(floor, scale, label, title, ...content) {
  const width = cardWidth();
  const ticks = scale.ticks.map((tick) => {
    const [text, x] = [label(tick, 10), scale(tick) * width];
    const fits = Math.min(x, width - x) + 12 > (text.length * CHARACTER_PIXELS) / 2;
    return svg("g", { transform: `translate(${x})` }, svg("line", { class: "grid", y2: floor }), fits && svg("text", { y: floor + 15 }, text));
  });
  return svg("svg", { viewBox: `0 0 ${width} ${floor + 20}`, role: "img", "aria-label": title }, ticks, content);
}

// A value beyond the axis is named at its edge, so that a raw 40% does not squash an estimate near 2%.
function marker(kind, value, x, floor, y) {
  const width = cardWidth();
  const name = `${x < 0 ? "← " : ""}${kind} ${percent(value)}${x > width ? " →" : ""}`;
  const half = (name.length * CHARACTER_PIXELS) / 2;
  return svg("g", { class: `marker ${kind}` },
    x >= 0 && x <= width && svg("line", { x1: x, x2: x, y1: y + 4, y2: floor }),
    svg("text", { x: Math.min(Math.max(x, half), width - half), y }, name));
}

export function densityChart(ad) {
  const { lower, upper } = ad.posterior;
  const [reach, floor] = [upper - lower, 150];
  const raw = ad.impressions ? Math.min(ad.clicks / ad.impressions, 1) : null;
  const near = [raw, ad.target?.ctr ?? null].filter((rate) => rate !== null && rate > lower - 3 * reach && rate < upper + 3 * reach);
  const [low, high] = [Math.min(lower, ...near) - reach * 0.6, Math.max(upper, ...near) + reach * 0.6];
  const scale = labelledScale(Math.max(low, 0), Math.min(high, 1), percent);
  const rates = Array.from({ length: POINTS }, (_, at) => scale.low + ((at + 0.5) / POINTS) * (scale.high - scale.low));
  const [prior, posterior] = [betaDensity(ad.prior), betaDensity(ad.posterior)];
  // A density that is unbounded at 0 must not set the height.
  const peak = Math.max(...rates.slice(2, -2).map(posterior), ...(ad.prior.alpha >= 1 ? rates.slice(0, -2).map(prior) : []));
  const width = cardWidth();
  const x = (rate) => scale(rate) * width;
  const line = (density, along) => along.map((rate) => `${x(rate)},${floor - Math.min(density(rate) / peak || 0, 1.2) * (floor - 32)}`);
  const area = (along) => `${x(along[0])},${floor} ${line(posterior, along).join(" ")} ${x(along.at(-1))},${floor}`;
  const beyond = ad.target ? rates.filter((rate) => rate > ad.target.ctr) : [];
  return frame(floor, scale, percent, "How likely each CTR is, before and after the ad's own counts",
    beyond.length > 0 && svg("polygon", { class: "beyond", points: area(beyond) }),
    svg("polyline", { class: "posterior", points: area(rates) }),
    svg("polyline", { class: "prior", points: line(prior, rates).join(" ") }),
    ad.target && marker("target", ad.target.ctr, x(ad.target.ctr), floor, 25),
    raw !== null && marker("raw", raw, x(raw), floor, 11));
}

export function predictionChart({ pmf, lower, upper }, step, atLeast) {
  const floor = 140;
  const scale = labelledScale(pmf[0].clicks - step / 2, pmf.at(-1).clicks + step / 2, whole, 1);
  const [peak, slot] = [Math.max(...pmf.map((each) => each.probability)) || 1, cardWidth() / pmf.length];
  const bars = pmf.map(({ clicks, probability }, index) => {
    const height = (probability / peak) * floor;
    const kinds = `${clicks < lower || clicks > upper ? "outside" : ""} ${atLeast !== null && clicks >= atLeast ? "reached" : ""}`;
    return svg("rect", { class: `mass ${kinds}`, x: (index + 0.1) * slot, width: slot * 0.8, y: floor - height, height },
      svg("title", {}, `${counted(clicks, "click")}: ${percent(probability)}`));
  });
  return frame(floor, scale, whole, "How likely each number of clicks is", bars);
}
