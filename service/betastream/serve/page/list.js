import { get, latestOnly } from "./api.js";
import { intervalBar, scaleFor, tickLabels } from "./axes.js";
import { byId, flagChip, html, percent, whole } from "./dom.js";

const PAGE = 50;
const MOST = 1000;
let limit = PAGE;

function row(ad, scale, chosen) {
  const link = html("a", { href: `#${new URLSearchParams({ ad: ad.ad_id })}` }, ad.ad_id);
  const element = html("tr", { class: ad.ad_id === chosen ? "chosen" : "" },
    html("td", {}, link, html("div", {}, html("small", {}, ad.campaign), ad.flags.map(flagChip))),
    html("td", { class: "number wide" }, `${whole(ad.clicks)} / ${whole(ad.impressions)}`),
    html("td", { class: "number" }, html("b", {}, percent(ad.posterior.mean))),
    html("td", {}, intervalBar(scale, ad.posterior, percent, ad.flags.includes("low_evidence"))));
  element.onclick = () => location.assign(link.href);
  return element;
}

function draw({ ads, total, chosen }) {
  const scale = ads.length ? scaleFor(ads.map((ad) => ad.posterior)) : null;
  const focused = byId("ads").contains(document.activeElement) && document.activeElement.href;
  byId("scale").replaceChildren(scale ? tickLabels(scale, percent) : "");
  byId("ads").replaceChildren(...ads.map((ad) => row(ad, scale, chosen ?? ads[0].ad_id)));
  [...byId("ads").querySelectorAll("a")].find((link) => link.href === focused)?.focus({ preventScroll: true });
  const none = byId("search").value || byId("flag").value ? "No ad matches." : "No events have been counted yet.";
  byId("shown").textContent = ads.length
    ? `${whole(ads.length)} of ${whole(total)} ads. Bars are ${percent(ads[0].posterior.level, 4)} credible intervals.`
    : none;
  byId("more").hidden = ads.length >= Math.min(total, MOST);
}

export const showMore = () => (limit = Math.min(limit + PAGE, MOST));
export const firstAd = () => byId("ads").querySelector("a")?.textContent;
export const showList = latestOnly(async (chosen) => {
  const query = { search: byId("search").value, flag: byId("flag").value, sort: byId("sort").value, limit };
  return { ...(await get("v1/ads", query)), chosen };
}, draw);
