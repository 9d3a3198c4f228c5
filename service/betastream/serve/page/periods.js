// The chosen period, and the pieces that show a report on it.

import { html } from "./dom.js";
import { flagChip, toldFlags } from "./flags.js";
import { counted, dateOf, dayOf, percent, percents, signed, whole } from "./format.js";
import { changeCell, estimateCell, sparkline } from "./marks.js";
import { note, once, small, tile, tiles } from "./parts.js";
import { SELDOM, after, use } from "./resources.js";
import { linkWith, state } from "./route.js";
import { DAY_MS } from "./time_chart.js";

const PERIODS = [1, 7, 28];
const MOST_ROWS = 1000;

export const chosenDays = () => PERIODS.find((days) => String(days) === state().days) ?? 7;

export function periodPicker(days) {
  const choice = (each) =>
    html("a", { href: linkWith({ days: each }), "data-stays": "", "aria-current": each === chosenDays() && "true" }, counted(each, "day"));
  return days.data?.buckets.length !== 0 && html("nav", { class: "choices", "aria-label": "Period" }, PERIODS.map(choice));
}

// The chosen period ends with the last of the history's `days`, so it includes today. Counts without days have none.
export function periodOf(days) {
  const to = days.buckets.at(-1)?.start.slice(0, 10);
  return to ? { from: new Date(Date.parse(to) - (chosenDays() - 1) * DAY_MS).toISOString().slice(0, 10), to } : {};
}

let lastListed = null;

// While more rows are on their way, the report with fewer stays.
export function useReport(days, { limit, ...scope }) {
  if (!days.data) return after(days);
  const parameters = { ...scope, ...periodOf(days.data) };
  const [report, key] = [use("v1/report", { ...parameters, limit }, SELDOM), JSON.stringify(parameters)];
  if (!report.data && !report.failure && lastListed?.key === key && lastListed.limit < limit) return lastListed.report;
  if (limit && report.data) lastListed = { key, limit, report };
  return report;
}

export function periodWords(report) {
  if (!report) return "\u00a0";
  if (!report.period) return "These counts have no times, so this page is about all of them.";
  const { from, to, days } = report.period;
  const span = days > 1 ? `${dayOf(from, "UTC")} to ${dateOf(to, "UTC")}` : dateOf(to, "UTC");
  return `${span}, against the ${days > 1 ? `${days} days` : "day"} before. Times are in ${report.time_zone}.`;
}

export function totalTiles(report) {
  return html("div", { "data-key": "totals" }, once(report, ({ total, level, notes, period }) => {
    const { mean, range } = total.impressions ? percents(total) : { mean: "–" };
    const change = total.change === null ? "–" : html("span", { class: total.significant && (total.change < 0 ? "bad" : "good") }, signed(total.change));
    const verdict = `It was ${percent(total.previous_ctr)}. This is ${total.significant ? "more than" : "within"} noise.`;
    return [
      tiles(
        tile("Click-through rate", mean, range && `${percent(level, 4)} sure: ${range}`),
        period && tile("Change in CTR", change, total.change === null ? "There is nothing to set it against." : verdict),
        tile("Impressions", whole(total.impressions)),
        tile("Clicks", whole(total.clicks), total.retracted_clicks > 0 && `${whole(total.retracted_clicks)} more were taken back as invalid.`)),
      period && notes.length > 0 && note(notes.join(" ")),
    ];
  }, "strip"));
}

// A report's row may stand for counts that are in no day.
const isUnknown = (row) => row.partial && !row.impressions && !row.previous_impressions;

export function countWords(row) {
  if (isUnknown(row)) return "Its counts are in no day of the period.";
  return row.clicks > row.impressions ? `${counted(row.clicks, "click")}, ${whole(row.impressions)} shown` : `${whole(row.clicks)} of ${whole(row.impressions)} clicked`;
}

export const flagsOf = (row) => toldFlags(row.flags).filter((flag) => row.impressions || flag !== "low_evidence").map(flagChip);

// The columns that every table of a report's rows has. On a phone, the counts move under the name.
export function reportColumns(report, title, nameOf, { hasRoom = true } = {}) {
  const hasDays = report.period?.days > 1;
  // The hours of today so far are unlike a whole day, and would end every line with a kink.
  const endsToday = hasDays && dateOf(report.period.to, "UTC") === dateOf(report.as_of, report.time_zone);
  const trend = ({ clicks, daily }) => clicks > 0 && sparkline(endsToday ? daily.slice(0, -1) : daily);
  return [
    { title, cell: (row) => [nameOf(row), flagsOf(row), html("small", { class: hasRoom && !isUnknown(row) && "narrow" }, countWords(row))] },
    hasRoom && { title: "Impressions", kind: "number wide", cell: (row) => whole(row.impressions) },
    hasRoom && { title: "Clicks", kind: "number wide", cell: (row) => whole(row.clicks) },
    { title: "CTR", kind: "number", cell: (row) => (row.impressions ? estimateCell(row) : small(isUnknown(row) ? "unknown" : "not shown")) },
    hasDays && { title: "By day", kind: "trend wide", cell: trend },
    report.total.previous_impressions > 0 && { title: "Change", kind: "number", cell: changeCell },
  ];
}

export const chosenRows = (usual) => Math.min(Math.max(Math.trunc(state().rows) || usual, usual), MOST_ROWS);

export function moreRows({ rows, row_count: count }, noun) {
  if (rows.length === count) return null;
  const more = rows.length < MOST_ROWS
    ? html("a", { href: linkWith({ rows: Math.min(rows.length * 5, MOST_ROWS) }), "data-stays": "" }, "Show more")
    : "The search finds the others.";
  return note(`These are the busiest ${whole(rows.length)} of ${counted(count, noun)}. `, more);
}
