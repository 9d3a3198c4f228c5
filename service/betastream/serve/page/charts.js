import { linearScale } from "./axes.js";
import { percent, svg, whole } from "./dom.js";

const POINTS = 240;

function logGamma(x) {
  if (x < 10) return logGamma(x + 1) - Math.log(x);
  return (x - 0.5) * Math.log(x) - x + Math.log(2 * Math.PI) / 2 + 1 / (12 * x);
}

function betaDensity({ alpha, beta }) {
  const constant = logGamma(alpha + beta) - logGamma(alpha) - logGamma(beta);
  return (x) => Math.exp(constant + (alpha - 1) * Math.log(x) + (beta - 1) * Math.log1p(-x));
}

function frame(width, floor, scale, label, title, ...content) {
  return svg("svg", { viewBox: `0 0 ${width} ${floor + 18}`, role: "img", "aria-label": title },
    scale.ticks.map((tick) => svg("g", { transform: `translate(${scale(tick) * width})` },
      svg("line", { class: "grid", y1: 0, y2: floor }), svg("text", { y: floor + 14 }, label(tick, 8)))),
    ...content);
}

// A value beyond the axis is named at its edge, so that a raw 40% does not squash a posterior near 2%.
function marker(kind, value, x, width, floor, y) {
  const name = `${x < 0 ? "← " : ""}${kind} ${percent(value)}${x > width ? " →" : ""}`;
  return svg("g", { class: `marker ${kind}` },
    x >= 0 && x <= width && svg("line", { x1: x, x2: x, y1: y + 4, y2: floor }),
    svg("text", { x: Math.min(Math.max(x, 45), width - 45), y }, name));
}

export function densityChart(ad, width) {
  const { lower, upper } = ad.posterior;
  const [reach, floor] = [upper - lower, 150];
  const raw = ad.impressions ? Math.min(ad.clicks / ad.impressions, 1) : null;
  const near = [raw, ad.target?.ctr].filter((rate) => rate != null && rate > lower - 3 * reach && rate < upper + 3 * reach);
  const [low, high] = [Math.min(lower, ...near) - reach * 0.6, Math.max(upper, ...near) + reach * 0.6];
  const scale = linearScale(Math.max(low, 0), Math.min(high, 1), width / 90);
  const rates = Array.from({ length: POINTS }, (_, at) => scale.low + ((at + 0.5) / POINTS) * (scale.high - scale.low));
  const [prior, posterior] = [betaDensity(ad.prior), betaDensity(ad.posterior)];
  // A density that is unbounded at 0 must not set the height.
  const peak = Math.max(...rates.slice(2, -2).map(posterior), ...(ad.prior.alpha >= 1 ? rates.slice(0, -2).map(prior) : []));
  const x = (rate) => scale(rate) * width;
  const line = (density, along) => along.map((rate) => `${x(rate)},${floor - Math.min(density(rate) / peak, 1.2) * (floor - 32)}`);
  const area = (along) => `${x(along[0])},${floor} ${line(posterior, along).join(" ")} ${x(along.at(-1))},${floor}`;
  const beyond = ad.target ? rates.filter((rate) => rate > ad.target.ctr) : [];
  return frame(width, floor, scale, percent, "Prior and posterior densities",
    beyond.length > 0 && svg("polygon", { class: "beyond", points: area(beyond) }),
    svg("polyline", { class: "posterior", points: area(rates) }),
    svg("polyline", { class: "prior", points: line(prior, rates).join(" ") }),
    ad.target && marker("target", ad.target.ctr, x(ad.target.ctr), width, floor, 25),
    raw !== null && marker("raw", raw, x(raw), width, floor, 11));
}

export function predictionChart({ pmf, lower, upper }, step, atLeast, width) {
  const floor = 90;
  const scale = linearScale(pmf[0].clicks - step / 2, pmf.at(-1).clicks + step / 2, width / 110, 1);
  const [peak, slot] = [Math.max(...pmf.map((each) => each.probability)), width / pmf.length];
  const bars = pmf.map(({ clicks, probability }, index) => {
    const height = (probability / peak) * floor;
    const kinds = `${clicks < lower || clicks > upper ? "outside" : ""} ${atLeast !== null && clicks >= atLeast ? "reached" : ""}`;
    return svg("rect", { class: `mass ${kinds}`, x: (index + 0.1) * slot, width: slot * 0.8, y: floor - height, height },
      svg("title", {}, `${whole(clicks)} clicks: ${percent(probability)}`));
  });
  return frame(width, floor, scale, whole, "Distribution of the clicks to come", bars);
}
