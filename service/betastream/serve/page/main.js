import { get } from "./api.js";
import { showPrediction } from "./calculator.js";
import { REASONS, showDetail } from "./detail.js";
import { byId, html, whole, words } from "./dom.js";
import { firstAd, showList, showMore } from "./list.js";

const REFRESH_MS = 2000;

async function showSummary() {
  const { ads, impressions, clicks, rejected, caught_up: caughtUp } = await get("v1/summary");
  const totals = Object.entries({ ads, impressions, clicks, rejected }).map(([name, total]) => `${whole(total)} ${name}`);
  byId("summary").textContent = totals.join(" · ");
  return caughtUp;
}

async function showIncidents() {
  const { incidents } = await get("v1/incidents");
  const line = ({ scope, name, summary }) => (scope === "ad" ? html("a", { href: `#${new URLSearchParams({ ad: name })}` }, summary) : summary);
  byId("incidents").replaceChildren(...incidents.map((each) => html("li", { class: each.severity }, line(each))));
  byId("incidents").hidden = !incidents.length;
}

async function showAd(id) {
  try {
    await showDetail(id);
    await showPrediction(id);
  } catch (error) {
    if (error.status !== 404) throw error;
    byId("detail").hidden = true;
    document.body.classList.remove("opened");
  }
}

function showStatus(text, kind) {
  byId("status").textContent = text;
  byId("status").className = kind;
  document.body.classList.toggle("stale", kind === "stale");
}

async function refresh() {
  const chosen = new URLSearchParams(location.hash.slice(1)).get("ad");
  document.body.classList.toggle("opened", chosen !== null);
  try {
    const [caughtUp] = await Promise.all([showSummary(), showIncidents(), showList(chosen), chosen && showAd(chosen)]);
    if (!location.hash.slice(1) && firstAd()) await showAd(firstAd());
    showStatus(...(caughtUp ? ["Live", ""] : ["Behind the stream", "behind"]));
    byId("login").hidden = true;
  } catch (error) {
    showStatus(`Not current: ${error.message}`, "stale");
    byId("login").hidden = error.status !== 401;
  }
}

async function keepRefreshing() {
  if (!document.hidden) await refresh();
  setTimeout(keepRefreshing, REFRESH_MS);
}

byId("flag").append(...Object.keys(REASONS).map((flag) => html("option", { value: flag }, words(flag))));
let typing;
document.querySelector("main").addEventListener("input", () => {
  clearTimeout(typing);
  typing = setTimeout(refresh, 150);
});
addEventListener("hashchange", refresh);
byId("more").onclick = () => showMore() && refresh();
byId("calculator").onsubmit = (event) => event.preventDefault();
byId("login").onsubmit = (event) => {
  event.preventDefault();
  sessionStorage.setItem("token", byId("token").value.trim());
  refresh();
};
keepRefreshing();
