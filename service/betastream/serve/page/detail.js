import { adPath, get, latestOnly } from "./api.js";
import { intervalBar, scaleFor, tickLabels } from "./axes.js";
import { densityChart } from "./charts.js";
import { byId, chance, figure, flagChip, html, percent, whole } from "./dom.js";
import { showMeasures } from "./measures.js";

const since = (ad) => new Date(ad.change.since).toLocaleString("en", { dateStyle: "medium", timeStyle: "short" });

export const REASONS = {
  low_evidence: (ad) => `About ${whole(ad.evidence.impressions_needed)} more impressions are needed.`,
  prior_sensitive: (ad) => `The prior makes up ${percent(ad.prior.weight, 2)} of this estimate, and another would change it.`,
  prior_conflict: () => "The prior did not expect these counts.",
  excess_clicks: () => "It has more clicks than impressions.",
  ctr_drop: (ad) => `Since ${since(ad)}, its CTR has been ${percent(ad.change.ratio, 2)} of what it was.`,
  ctr_spike: (ad) => `Since ${since(ad)}, its CTR has been ${figure(ad.change.ratio, 2)} times what it was.`,
  fatigue: () => "Its CTR has been falling for weeks, faster than that of the other ads.",
  below_target: (ad) => `There is strong evidence that it misses ${percent(ad.target.ctr)}.`,
};

function bars(rows) {
  const scale = scaleFor(rows);
  return html("table", { class: "bars" },
    html("tbody", {}, rows.map((each) => html("tr", {},
      html("td", {}, each.name),
      html("td", { class: "number" }, percent(each.mean)),
      html("td", {}, intervalBar(scale, each, percent))))),
    html("tfoot", {}, html("tr", {}, html("td", { colspan: 2 }), html("td", {}, tickLabels(scale, percent)))));
}

function draw([ad, sensitivity]) {
  const { mean, lower, upper, level } = ad.posterior;
  const counts = `${whole(ad.clicks)} clicks in ${whole(ad.impressions)} impressions`;
  byId("detail").hidden = false;
  byId("headline").replaceChildren(
    html("h2", {}, ad.ad_id),
    html("small", {}, ad.campaign ? `${ad.campaign} · ${counts}` : counts),
    html("p", { class: "estimate" }, html("b", {}, percent(mean)), `${percent(level, 4)} sure: ${percent(lower)} to ${percent(upper)}`),
    html("ul", { class: "reasons" }, ad.flags.map((flag) => html("li", {}, flagChip(flag), REASONS[flag](ad)))));
  const beyond = ad.target ? ` Green: above the target. The chance that the current CTR is above it is ${chance(ad.target.p_above)}.` : "";
  byId("density").replaceChildren(
    densityChart(ad, byId("density").clientWidth || 600),
    html("p", { class: "note" }, `Solid: the posterior. Dashed: the prior (${ad.prior.source.replace("_", " ")}).${beyond}`));
  byId("priors").replaceChildren(bars(sensitivity.priors));
  const recent = Object.entries(ad.recent).map(([name, each]) => ({ name, ...each }));
  byId("recent").replaceChildren(bars([...recent, { name: "current", ...ad.current }, { name: "lifetime", ...ad.posterior }]));
  showMeasures(ad);
}

export const showDetail = latestOnly((id) => Promise.all([get(adPath(id)), get(`${adPath(id)}/sensitivity`)]), draw);
