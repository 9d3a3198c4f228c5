// All ads, a page at a time.

import { html } from "./dom.js";
import { FLAGS } from "./flags.js";
import { capitalized, counted, isRunning, percent, percents, whole } from "./format.js";
import { estimateCell, intervalColumn } from "./marks.js";
import { card, empty, heading, nameLink, note, once, small, table } from "./parts.js";
import { countWords, flagsOf } from "./periods.js";
import { use } from "./resources.js";
import { go, linkTo, linkWith, state } from "./route.js";

const PAGE = 50;
const MOST_CAMPAIGNS = 5;
const ORDERS = {
  impressions: "Most shown",
  clicks: "Most clicked",
  mean: "Highest CTR",
  lower: "Highest low end of the range",
  "-upper": "Lowest high end of the range",
  ad_id: "By name",
};
export const FIRST_PAGE = { cursor: null, skipped: null };

const known = (value, choices) => (Object.hasOwn(choices, value) ? value : null);

const hasMoved = (ad) => isRunning(ad) && ad.flags.some((flag) => FLAGS[flag].isWithheld);

export function adTable(ads) {
  const name = (ad) => [nameLink({ ad: ad.ad_id }, ad.ad_id), flagsOf(ad), ad.campaign && small(ad.campaign), html("small", { class: "narrow" }, countWords(ad))];
  return table([
    { title: "Ad", cell: name },
    { title: "Impressions", kind: "number wide", cell: (ad) => whole(ad.impressions) },
    { title: "Clicks", kind: "number wide", cell: (ad) => whole(ad.clicks) },
    ads.some(isRunning) && { title: "CTR now", kind: "number wide", cell: (ad) => (isRunning(ad) ? percents(ad.current).mean : small("not running")) },
    { title: "Lifetime CTR", kind: "number", cell: (ad) => [estimateCell(ad.posterior), hasMoved(ad) && html("small", { class: "narrow bad" }, `now ${percents(ad.current).mean}`)] },
    intervalColumn(ads, (ad) => ad.posterior, (ad) => ad.flags.includes("low_evidence")),
  ], ads, (ad) => ad.ad_id);
}

function select(id, label, choices, chosen) {
  const onchange = (event) => go(linkWith({ [id]: event.target.value || null, ...FIRST_PAGE }), { stays: true });
  const options = Object.entries(choices).map(([value, text]) => html("option", { value, selected: value === chosen && "" }, text));
  return html("select", { id, "aria-label": label, onchange }, options);
}

function listPage({ ads, total, next }, query, isWithheld) {
  const skipped = query.cursor ? Math.max(Math.trunc(state().skipped) || 0, 0) : 0;
  if (isWithheld) return empty(`The flag “${FLAGS[query.flag].name}” is withheld while counting is behind, since clicks may only seem to be missing.`);
  const first = query.cursor && html("a", { class: "button", href: linkWith(FIRST_PAGE) }, "First page");
  if (!ads.length) return empty(query.search || query.flag || query.cursor ? "No ad matches. " : "No events have been counted yet.", first);
  const shown = total > ads.length ? `Ads ${whole(skipped + 1)} to ${whole(skipped + ads.length)} of ${whole(total)}` : counted(total, "ad");
  const matches = (name) => query.search && name?.toLowerCase().includes(query.search.toLowerCase());
  const campaigns = [...new Set(ads.map((ad) => ad.campaign))].filter(matches).slice(0, MOST_CAMPAIGNS);
  return [
    campaigns.length > 0 && html("p", { class: "lead" }, "Campaigns: ", campaigns.map((name, at) => [at ? ", " : "", html("a", { href: linkTo({ campaign: name }) }, name)])),
    adTable(ads),
    html("div", { class: "pages" },
      note(`${shown}. Each range holds the true CTR with a chance of ${percent(ads[0].posterior.level, 4)}.`),
      first,
      next && html("a", { class: "button", href: linkWith({ cursor: next, skipped: skipped + ads.length }) }, "Next page")),
  ];
}

export function adList(summary) {
  const chosen = state();
  const search = chosen.search?.trim() || null;
  const query = { search, flag: known(chosen.flag, FLAGS), sort: known(chosen.sort, ORDERS), cursor: chosen.cursor, limit: PAGE };
  const flags = { "": "All ads", ...Object.fromEntries(Object.entries(FLAGS).map(([flag, { name }]) => [flag, capitalized(name)])) };
  const controls = [select("flag", "Flag", flags, query.flag), select("sort", "Order", ORDERS, query.sort)];
  const isWithheld = FLAGS[query.flag]?.isWithheld && summary?.caught_up === false;
  return {
    title: search ? `Ads with “${search}”` : "Ads",
    content: [
      heading("Ads", { beside: controls }),
      card("ads", null, once(use("v1/ads", query), (data) => listPage(data, query, isWithheld), "plot")),
    ],
  };
}
