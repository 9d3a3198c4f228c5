// One ad. Its answer comes first, in plain words, and the statistics behind that come last.

import { adPath } from "./api.js";
import { calculator } from "./calculator.js";
import { densityChart } from "./charts.js";
import { html } from "./dom.js";
import { FLAGS, flagChip, toldFlags } from "./flags.js";
import { campaignName, chance, counted, dateOf, isRunning, percent, percents, whole } from "./format.js";
import { incidentCard, useIncidents } from "./incidents.js";
import { estimateCell, intervalColumn } from "./marks.js";
import { measureTable } from "./measures.js";
import { card, grid, heading, missing, nameLink, note, once, small, table, tile, tiles } from "./parts.js";
import { countWords } from "./periods.js";
import { SELDOM, use } from "./resources.js";
import { historyCards, segmentWords } from "./segments.js";
import { DAY_MS } from "./time_chart.js";

const TELLING_CLICKS = 16;
const RECENT = { "5m": "The last minutes", "1h": "The last hours", "1d": "The last days" };
const OTHER_PRIORS = { current: "As assumed", weaker: "A weaker one", stronger: "A stronger one", uniform: "Any CTR alike (uniform)", jeffreys: "Almost none (Jeffreys)" };
const PRIOR_SOURCES = {
  learned: "learned from its campaign",
  all_ads: "learned from all ads",
  configured: "stated in the settings",
  cautious: "a cautious default",
  outlier: "a weak one, as the ad is unlike the others",
};

function answerWords(ad) {
  const usualRate = ad.prior.alpha / (ad.prior.alpha + ad.prior.beta);
  const expected = percent(usualRate, 2);
  const usual = ["learned", "all_ads"].includes(ad.prior.source) ? `Similar ads get ${expected}` : `Such an ad is assumed to get ${expected}`;
  if (!ad.impressions) return `${usual}, and this one has not been shown yet.`;
  if (!ad.clicks && ad.impressions * usualRate >= TELLING_CLICKS) return `It has had no clicks in ${counted(ad.impressions, "impression")}. Check its link and its tracking.`;
  if (ad.flags.includes("ctr_drop")) return `This ad's CTR has dropped${ad.change.ratio < 0.01 ? " to almost nothing" : ""}.`;
  const { mean, range } = percents(isRunning(ad) ? ad.current : ad.posterior);
  if (!ad.flags.includes("low_evidence")) return `About ${mean} of its impressions ${isRunning(ad) ? "are clicked now" : "were clicked"}. The true rate is most likely ${range}.`;
  const tooFew = `${counted(ad.impressions, "impression")} ${ad.impressions === 1 ? "is" : "are"} too few`;
  const looksDifferent = ad.flags.includes("prior_conflict") || usualRate < ad.posterior.lower || usualRate > ad.posterior.upper;
  return looksDifferent ? `This ad looks unlike the others, but ${tooFew} to say by how much.` : `${usual}, and ${tooFew} to say that this one differs.`;
}

function answer(ad, zone) {
  const reasons = toldFlags(ad.flags).map((flag) => html("li", { "data-key": flag }, flagChip(flag), html("span", {}, FLAGS[flag].reason(ad, zone))));
  return card("answer", null, html("p", { class: "verdict" }, answerWords(ad)), reasons.length > 0 && html("ul", {}, reasons));
}

function adTiles(ad) {
  const sure = (name, estimate, more) => tile(name, percents(estimate).mean, `${percent(ad.posterior.level, 4)} sure: ${percents(estimate).range}`, more);
  const trailsDrop = ad.flags.includes("ctr_drop") && ad.current.lower > 2 * ad.change.ratio * ad.posterior.mean;
  return tiles(
    isRunning(ad) && sure("CTR now", ad.current, trailsDrop && "This still includes clicks from before the drop."),
    sure("Lifetime CTR", ad.posterior),
    ad.target && tile("Target", percent(ad.target.ctr), `Its chance of meeting this is ${chance(ad.target.p_above)}.`),
    tile("Clicks", whole(ad.clicks), `in ${counted(ad.impressions, "impression")}`, ad.retracted_clicks > 0 && `${whole(ad.retracted_clicks)} more were taken back.`));
}

// The CTR to expect over the next `days`, at the ad's traffic of yesterday or today. An ad that has ended gets none.
function useForecast(ad, history, days, name) {
  if (!history?.buckets.length || !isRunning(ad)) return null;
  const latest = history.buckets.filter((day) => Date.parse(ad.last_event) - Date.parse(day.start) < 2 * DAY_MS);
  const impressions = days * Math.max(...latest.map((day) => day.impressions), 0);
  // Rounding keeps the request the same while a first day's count grows. A handful of clicks would show no rate.
  const rounded = Math.min(Math.max(Number(impressions.toPrecision(1)), 1000), 1e12);
  const clicks = use(`${adPath(ad.ad_id)}/predictive`, { impressions: rounded, days }, SELDOM).data;
  return clicks && { name, mean: clicks.mean / rounded, lower: clicks.lower / rounded, upper: clicks.upper / rounded };
}

function estimates(title, rows, nameOf) {
  const intervalOf = (row) => (row.impressions < 1 ? null : row);
  return table([
    { title, cell: nameOf },
    { title: "CTR", kind: "number", cell: (row) => (intervalOf(row) ? estimateCell(row) : small("no impressions")) },
    intervalColumn(rows, intervalOf),
  ], rows, (row) => row.name);
}

function segmentCard({ segments, at_usual_mix: atUsualMix }) {
  if (!segments.length) return null;
  return card("segments", "By segment",
    estimates("Segment", segments, (row) => [nameLink({ segment: row.name }, segmentWords(row.name)), small(countWords(row))]),
    atUsualMix && note(`If it were shown like all the other traffic, its CTR would now be about ${percents(atUsualMix).mean}.`));
}

function recentCard(ad) {
  const rows = Object.entries(RECENT).map(([halfLife, name]) => ({ ...ad.recent[halfLife], name }));
  return ad.last_event && card("recent", "Lately",
    estimates("Events of", rows, (row) => row.name),
    note("Older events count less and less, by half after 5 minutes, an hour and a day."));
}

function methodCards(ad) {
  const priors = (sensitivity) => estimates("Prior", sensitivity.priors, (row) => OTHER_PRIORS[row.name] ?? row.name);
  const shade = ad.target ? " Green is above the target." : "";
  return [
    card("density", "Where its lifetime CTR lies", densityChart(ad),
      note(`The dashed line is the prior, which is what was assumed before the ad ran. Here it is ${PRIOR_SOURCES[ad.prior.source]}. `,
        `The solid line is the posterior, which adds the ad's own counts.${shade}`)),
    card("priors", "Under other assumptions", once(use(`${adPath(ad.ad_id)}/sensitivity`, {}, SELDOM), priors)),
  ];
}

function lifeWords(ad, zone) {
  const { first_event: first, last_event: last } = ad;
  if (!last) return "Its counts have no times.";
  const span = isRunning(ad) ? `has run since ${dateOf(first, zone)}` : `ran from ${dateOf(first, zone)} to ${dateOf(last, zone)}`;
  return `It ${span}. Times are in ${zone}.`;
}

export function adView(id) {
  const [resource, days] = [use(adPath(id)), use(`${adPath(id)}/history`, {}, SELDOM)];
  if (resource.failure?.status === 404) return { title: id, content: missing("ad", id) };
  if (!resource.data) return { title: id, content: [heading(id, { above: "Ad", below: "\u00a0" }), card("answer", null, once(resource, null, "plot"))] };
  const zone = days.data?.time_zone ?? "UTC";
  const incidents = useIncidents().data?.incidents.filter((each) => each.scope === "ad" && each.name === id) ?? [];
  // An incident keeps the start that it was given, and the view must not name a second one.
  const own = incidents.find((each) => resource.data.flags.includes(each.kind));
  const ad = { ...resource.data, change: own ?? resource.data.change };
  const [week, day] = [useForecast(ad, days.data, 7, "Forecast for the next week"), useForecast(ad, days.data, 1, "Forecast for the next day")];
  const ahead = { days: week && { ...week, spanMs: 7 * DAY_MS }, hours: day && { ...day, spanMs: DAY_MS } };
  const campaign = ad.campaign === null ? "Ad" : ["Ad in ", nameLink({ campaign: ad.campaign }, campaignName(ad.campaign))];
  return {
    title: id,
    content: [
      heading(id, { above: html("span", {}, campaign), below: lifeWords(ad, zone) }),
      answer(ad, zone),
      incidentCard(incidents),
      adTiles(ad),
      historyCards(adPath(id), { onsets: ad.change ? [ad.change.since] : [], ahead }),
      grid("details", card("calculator", "Clicks to come", calculator(id)), segmentCard(ad), recentCard(ad), measureTable(ad), methodCards(ad)),
    ],
  };
}
