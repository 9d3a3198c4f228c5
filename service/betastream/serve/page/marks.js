// Small charts for the cells of a table.

import { html, svg } from "./dom.js";
import { percent, percents, signed } from "./format.js";
import { hidden, small } from "./parts.js";
import { across, scaleFor } from "./scales.js";

// The column that draws each row's interval on one scale. `intervalOf` gives null for a row without one.
export function intervalColumn(rows, intervalOf, isDoubtful = () => false) {
  const intervals = rows.map(intervalOf).filter(Boolean);
  if (!intervals.length) return null;
  const scale = scaleFor(intervals);
  const labels = scale.ticks.map((tick) => svg("text", { x: across(scale, tick), y: 11 }, percent(tick, 8)));
  return {
    title: [hidden("Range"), svg("svg", { height: 14, "aria-hidden": true }, labels)],
    kind: "range wide",
    cell: (row) => intervalOf(row) && intervalBar(scale, intervalOf(row), isDoubtful(row)),
  };
}

function intervalBar(scale, { lower, mean, upper }, isDoubtful) {
  return svg("svg", { height: 20, class: isDoubtful && "doubtful", "aria-hidden": true },
    scale.ticks.map((tick) => svg("line", { class: "grid", x1: across(scale, tick), x2: across(scale, tick), y2: 20 })),
    svg("line", { class: "span", x1: across(scale, lower), x2: across(scale, upper), y1: 10, y2: 10 }),
    svg("circle", { class: "dot", cx: across(scale, mean), cy: 10, r: 3.5 }));
}

export function estimateCell(interval) {
  const { mean, range } = percents(interval);
  return [html("b", {}, mean), small(range)];
}

// Each value may be null. The scale spans at least a third of the highest, so that noise looks flat.
export function sparkline(values) {
  const known = values.filter((value) => value !== null);
  if (known.length < 2) return null;
  const [lowest, highest] = [Math.min(...known), Math.max(...known)];
  const span = Math.max(highest - lowest, highest / 3);
  const moves = values.map((value, day) => {
    const place = `${((day + 0.5) / values.length) * 100} ${50 - ((value - (lowest + highest) / 2) / span) * 80}`;
    return value === null ? "" : `${(values[day - 1] ?? null) === null ? "M" : "L"}${place}h0`;
  });
  return svg("svg", { height: 28, viewBox: "0 0 100 100", preserveAspectRatio: "none", "aria-hidden": true },
    svg("path", { class: "line", d: moves.join("") }));
}

// For a row of a report.
export function changeCell({ change, significant }) {
  if (change === null) return significant ? html("b", { class: "good" }, "up from 0") : html("span", { class: "soft" }, "–");
  if (!significant) return [html("span", { class: "soft" }, signed(change)), small("within noise")];
  return html("b", { class: change < 0 ? "bad" : "good" }, signed(change));
}

export const chanceBar = (p) =>
  svg("svg", { height: 4, class: "chance", "aria-hidden": true },
    svg("rect", { class: "track", width: "100%", height: 4, rx: 2 }), svg("rect", { width: `${100 * p}%`, height: 4, rx: 2 }));
