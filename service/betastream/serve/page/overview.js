// The whole store: what is wrong, how it is going, and whether the forecasts hold.

import { adTable } from "./ads.js";
import { html } from "./dom.js";
import { campaignName, counted, percent, whole } from "./format.js";
import { allIncidents, onsetsOf, useIncidents } from "./incidents.js";
import { card, empty, grid, heading, nameLink, note, once, table } from "./parts.js";
import { chosenDays, chosenRows, moreRows, periodPicker, periodWords, reportColumns, totalTiles, useReport } from "./periods.js";
import { SELDOM, use } from "./resources.js";
import { linkTo } from "./route.js";
import { segmentCards } from "./segments.js";
import { DAY_MS, timeChart } from "./time_chart.js";

const CAMPAIGNS = 10;
const ADS = 8;
const MOST_HOURLY_DAYS = 7;

function trafficCards(days, incidents) {
  if (days.data?.buckets.length === 0) return null;
  const hours = chosenDays() <= MOST_HOURLY_DAYS ? use("v1/history", { by: "hour" }, SELDOM) : null;
  // Totals for whole days leave at most one hour in each.
  const isHourly = hours !== null && !(hours.data && days.data && hours.data.buckets.length <= days.data.buckets.length);
  const chart = (id, shows, onsets) => once(isHourly ? hours : days, (history) =>
    timeChart(id, history, { isHourly, shows, onsets, spanMs: Math.max(chosenDays(), isHourly ? 2 : 7) * DAY_MS }), "plot");
  return grid("traffic",
    card("ctr", "CTR of all ads", chart("ctr", "ctr", onsetsOf(incidents, "ctr_drop", "ctr_spike"))),
    card("delivery", "Impressions", chart("delivery", "impressions", onsetsOf(incidents, "delivery_drop"))));
}

function campaignTable(report) {
  const nameOf = (row) => nameLink({ campaign: row.name ?? "" }, campaignName(row.name));
  return [table(reportColumns(report, "Campaign", nameOf), report.rows, (row) => row.name ?? ""), moreRows(report, "campaign")];
}

function accuracy({ accuracy: bands }) {
  if (!bands.length) return empty("Forecasts are checked once some ad has run for two whole days.");
  const [all, ...others] = bands;
  const held = all.current.inside_95;
  const verdict = held < 0.9 ? "So take the ranges as less sure than they say." : held > 0.98 ? "So the ranges are on the safe side." : "That is as it should be.";
  return [
    html("p", { class: "lead" }, html("b", {}, percent(held)), ` of ${counted(all.predictions, "recent forecast")} of an ad's next day held within their 95% range. ${verdict}`),
    table([
      { title: "Clicks expected in the day", cell: (band) => band.expected_clicks },
      { title: "Forecasts", kind: "number", cell: (band) => whole(band.predictions) },
      { title: "Held", kind: "number", cell: (band) => percent(band.current.inside_95) },
    ], others, (band) => band.expected_clicks),
  ];
}

function firstSteps({ rejected }) {
  return card("nothing", "No events have been counted yet",
    html("p", {}, "Ads appear here a few seconds after their first impression."),
    html("p", {}, rejected ? `${counted(rejected, "event")} could not be read. Run ` : "To see how your records would be read, run ",
      html("code", {}, rejected ? "betastream rejects" : "betastream check"), rejected ? " to see why." : "."),
    html("p", {}, "To begin with an export from your ad platform, run ", html("code", {}, "betastream load report.csv"), "."));
}

export function overview(summary) {
  if (summary?.ads === 0) return { title: "Overview", content: [heading("Overview"), firstSteps(summary)] };
  const [incidents, days] = [useIncidents(), use("v1/history", {}, SELDOM)];
  const report = useReport(days, { by: "campaign", limit: chosenRows(CAMPAIGNS) });
  const open = incidents.data?.incidents ?? [];
  const busiest = ({ ads, total }) => [adTable(ads), total > ADS && note(html("a", { href: linkTo({ view: "ads" }) }, `See all ${whole(total)} ads`))];
  return {
    title: "Overview",
    content: [
      heading("Overview", { below: periodWords(report.data), beside: periodPicker(days) }),
      allIncidents(incidents),
      totalTiles(report),
      trafficCards(days, open),
      card("campaigns", "Campaigns", once(report, campaignTable)),
      card("ads", "Most shown ads of all time", once(use("v1/ads", { limit: ADS }), busiest)),
      grid("more", segmentCards(days, {}), card("accuracy", "How well forecasts held", once(use("v1/drift", {}, SELDOM), accuracy))),
    ],
  };
}
