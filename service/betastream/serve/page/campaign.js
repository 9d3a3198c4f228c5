// One campaign: which of its ads is best, and what to do with each.

import { campaignPath, request, urlOf } from "./api.js";
import { html } from "./dom.js";
import { chip } from "./flags.js";
import { campaignName, chance, counted, dayOf, signed, whole } from "./format.js";
import { incidentCard, onsetsOf, useIncidents } from "./incidents.js";
import { chanceBar } from "./marks.js";
import { card, grid, heading, missing, nameLink, note, once, small, table } from "./parts.js";
import { chosenRows, moreRows, periodOf, periodPicker, periodWords, reportColumns, totalTiles, useReport } from "./periods.js";
import { SELDOM, after, use } from "./resources.js";
import { linkTo } from "./route.js";
import { historyCards, segmentCards } from "./segments.js";

const ADS = 25;
const MOST_COMPARED = 500;
const MOST_NAMED = 3;
const SUGGESTIONS = { more: ["Give it more", "good"], pause: ["Pause it", "bad"], refresh: ["Refresh it", "warn"], wait: ["Wait", "plain"] };

let failedDownload = null;

const adLink = (id) => nameLink({ ad: id }, id);

function liftWords({ ad_id: leader, over, estimate, lower, upper }) {
  if (estimate === null) return lower > 0 ? [adLink(leader), " has clicks where ", adLink(over), " has none."] : "There are too few clicks to tell the ads apart.";
  const size = Math.abs(estimate) < 0.005 ? "the same as" : `${whole(Math.abs(estimate) * 100)}% ${estimate < 0 ? "lower" : "higher"} than`;
  const range = upper === null ? "" : ` The true difference lies between ${signed(lower)} and ${signed(upper)}.`;
  return ["Counting only where and when both ran, the CTR of ", adLink(leader), ` was ${size} that of `, adLink(over), `.${range}`];
}

function outlookWords({ ads, lift, undecided, days_needed: days }) {
  const fallen = ads.filter((ad) => [lift.ad_id, lift.over].includes(ad.ad_id) && ad.flags.some((flag) => ["ctr_drop", "fatigue"].includes(flag)));
  const named = undecided.length > MOST_NAMED ? `${whole(undecided.length)} of the others` : undecided.map((id, at) => [at ? ", " : "", adLink(id)]);
  return [
    fallen.map((ad) => ["The CTR of ", adLink(ad.ad_id), " has since fallen. "]),
    undecided.length > 0 && [adLink(lift.ad_id), " has not surely beaten ", named, ". "],
    days !== null && `At today's traffic, that takes about ${counted(days, "more day")}.`,
    days === null && undecided.length > 0 && "No end is in sight, since the ads are too alike or too few impressions are coming in.",
  ];
}

function verdict(comparison, zone) {
  const { ads, winner, lift, period } = comparison;
  if (!lift) {
    const cause = ads.length > 1 ? "No two of its ads have run in the same place at the same time." : "It has only one ad.";
    return [html("p", { class: "verdict" }, "There is nothing to compare"), html("p", {}, cause)];
  }
  return [
    html("p", { class: `verdict ${winner === null ? "" : "won"}` }, winner === null ? "There is no winner yet" : [adLink(winner), " has won"]),
    html("p", {}, liftWords(lift)),
    winner === null && html("p", {}, outlookWords(comparison)),
    note(period && zone && `This rests on the counts since ${dayOf(period.from, zone)}. `, "It is safe to look as often as you like."),
  ];
}

function adTable(report, comparison) {
  const chances = new Map(comparison?.ads.map((ad) => [ad.ad_id, ad.p_best]));
  const best = (row) => chances.has(row.name) && [chance(chances.get(row.name)), row.flags.includes("low_evidence") ? small("a guess") : chanceBar(chances.get(row.name))];
  const advice = (row) => [chip(...SUGGESTIONS[row.suggestion]), small(row.reason)];
  const [name, ...figures] = reportColumns(report, "Ad", (row) => adLink(row.name), { hasRoom: false });
  const columns = [
    name,
    ...figures,
    chances.size > 1 && { title: "Chance to be best", kind: "number best", cell: best },
    { title: "Suggestion", kind: "advice", cell: advice },
  ];
  const hasSegments = comparison?.ads.some((ad) => ad.at_usual_mix);
  return [
    table(columns, report.rows, (row) => row.name),
    hasSegments && note("Chances and suggestions allow for where each ad was shown, and the CTR column does not."),
    moreRows(report, "ad"),
  ];
}

// A plain link could not carry the token.
function downloadLink(campaign, days, format, text) {
  const href = urlOf("v1/report", { campaign, ...periodOf(days), format });
  const download = `${campaignName(campaign)} report.${format}`;
  async function onclick(event) {
    event.preventDefault();
    try {
      const file = URL.createObjectURL(await request(href, SELDOM.timeoutMs, (response) => response.blob()));
      html("a", { href: file, download }).click();
      setTimeout(() => URL.revokeObjectURL(file), SELDOM.timeoutMs);
      failedDownload = null;
    } catch (failure) {
      failedDownload = { campaign, message: `The report could not be made. ${failure.message}` };
    }
    dispatchEvent(new Event("redraw"));
  }
  return html("a", { href, download, class: "button", onclick }, text);
}

export function campaignView(campaign) {
  const [title, path] = [campaignName(campaign), campaignPath(campaign)];
  const [totals, days] = [use(path, {}, SELDOM), use(`${path}/history`, {}, SELDOM)];
  if (totals.failure?.status === 404) return { title, content: missing("campaign", title) };
  const report = useReport(days, { campaign, limit: chosenRows(ADS) });
  const isTooLarge = totals.data?.ads > MOST_COMPARED;
  const comparison = totals.data && !isTooLarge ? use("v1/compare", { campaign }, SELDOM) : after(totals);
  const incidents = useIncidents().data?.incidents.filter((each) => campaign && each.campaign === campaign) ?? [];
  const downloads = days.data && [downloadLink(campaign, days.data, "html", "Download the report"), downloadLink(campaign, days.data, "csv", "CSV")];
  return {
    title,
    content: [
      heading(title, { above: "Campaign", below: periodWords(report.data), beside: [periodPicker(days), downloads] }),
      failedDownload?.campaign === campaign && html("p", { class: "bad", role: "alert", "data-key": "failed" }, failedDownload.message),
      incidentCard(incidents),
      card("winner", null, isTooLarge
        ? html("p", {}, `A winner is sought among at most ${MOST_COMPARED} ads, and this campaign has ${whole(totals.data.ads)}. `,
          html("a", { href: linkTo({ view: "ads", search: campaign, sort: "lower" }) }, "See which have the highest CTRs."))
        : once(comparison, (data) => verdict(data, days.data?.time_zone))),
      totalTiles(report),
      card("ads", "Ads", once(report, (data) => adTable(data, comparison.data))),
      historyCards(path, { onsets: onsetsOf(incidents, "ctr_drop", "ctr_spike") }),
      grid("segments", segmentCards(days, { campaign })),
    ],
  };
}
