// Placements, devices and other dimensions.

import { segmentPath } from "./api.js";
import { html } from "./dom.js";
import { capitalized, figure, percents, whole } from "./format.js";
import { incidentCard, onsetsOf, useIncidents } from "./incidents.js";
import { card, grid, heading, missing, nameLink, once, table, tile, tiles } from "./parts.js";
import { reportColumns, useReport } from "./periods.js";
import { SELDOM, use } from "./resources.js";
import { DAY_MS, timeChart } from "./time_chart.js";

export const segmentWords = (name) => name.replace("=", ": ");

// A card for each dimension. `scope` may name a campaign.
export function segmentCards(days, scope) {
  const dimensions = new Set(use("v1/segments", {}, SELDOM).data?.segments.map((each) => each.dimension));
  // A report takes these two names for its own groupings.
  return [...dimensions].filter((name) => !["ad", "campaign"].includes(name)).map((by, number) => {
    const report = useReport(days, { ...scope, by });
    const nameOf = ({ name }) => (name === null ? html("span", { class: "name soft" }, "Not stated") : nameLink({ segment: name }, name.slice(by.length + 1)));
    const rows = (data) => table(reportColumns(data, capitalized(by), nameOf, { hasRoom: false }), data.rows, (row) => row.name ?? "");
    // A campaign may have no value in the dimension.
    return report.failure?.status !== 422 && card(`dimension-${number}`, `By ${by}`, once(report, rows));
  });
}

// The cards that draw the days and the hours at `path`. `ahead` may have a forecast for each.
export function historyCards(path, { onsets, ahead = {} }) {
  const [days, hours] = [use(`${path}/history`, {}, SELDOM), use(`${path}/history`, { by: "hour" }, SELDOM)];
  if (days.data?.buckets.length === 0) return null;
  const byDay = (history) => timeChart("days", history, { spanMs: 35 * DAY_MS, onsets, ahead: ahead.days });
  const byHour = (history) => timeChart("hours", history, { isHourly: true, spanMs: 2 * DAY_MS, onsets, ahead: ahead.hours });
  const delivery = (history) => timeChart("hours", history, { spanMs: 35 * DAY_MS, shows: "impressions" });
  return grid("history",
    card("days", "CTR by day", once(days, byDay, "plot")),
    hours.data?.buckets.length === 0
      ? card("hours", "Impressions by day", once(days, delivery, "plot"))
      : card("hours", "CTR by hour", once(hours, byHour, "plot")));
}

function segmentTiles({ current, effect, impressions, clicks, dimension }) {
  const { mean, range } = percents(current);
  return tiles(
    tile("CTR now", mean, range),
    tile("Effect on an ad's CTR", `× ${figure(effect, 2)}`, `An ad gets this many times the CTR here that it gets over every ${dimension}.`),
    tile("Impressions", whole(impressions), "in all"),
    tile("Clicks", whole(clicks), "in all"));
}

export function segmentView(name) {
  const all = use("v1/segments", {}, SELDOM);
  const segment = all.data?.segments.find((each) => each.name === name);
  const title = segmentWords(name);
  if (all.data && !segment) return { title, content: missing("segment", title) };
  const incidents = useIncidents().data?.incidents.filter((each) => each.scope === "segment" && each.name === name) ?? [];
  return {
    title,
    content: [
      heading(title, { above: "Segment" }),
      incidentCard(incidents),
      once(all, () => segmentTiles(segment), "strip"),
      historyCards(segmentPath(name), { onsets: onsetsOf(incidents, "ctr_drop", "ctr_spike") }),
    ],
  };
}
