// What is wrong now.

import { html } from "./dom.js";
import { chip } from "./flags.js";
import { capitalized, counted } from "./format.js";
import { card, once } from "./parts.js";
import { ALWAYS, SELDOM, use } from "./resources.js";
import { linkTo, state } from "./route.js";

const KINDS = { ctr_drop: "CTR drop", ctr_spike: "CTR spike", delivery_drop: "Delivery drop" };

function line({ kind, scope, name, severity, summary }) {
  const sentence = `${capitalized(scope === "segment" ? summary.replace("=", " ") : summary)}.`;
  return html("li", { class: severity, "data-key": JSON.stringify([kind, scope, name]) },
    chip(severity === "critical" ? `Critical: ${KINDS[kind]}` : KINDS[kind], severity === "critical" ? "bad" : "warn"),
    scope === "store" || state()[scope] === name ? html("span", {}, sentence) : html("a", { href: linkTo({ [scope]: name }) }, sentence));
}

export const useIncidents = () => use("v1/incidents", {}, ALWAYS);
export const onsetsOf = (incidents, ...kinds) => incidents.filter((each) => kinds.includes(each.kind)).map((each) => each.since);

export const incidentCard = (incidents) =>
  incidents.length > 0 && card("incidents", counted(incidents.length, "open incident"), html("ul", {}, incidents.map(line)));

// A drop is an incident only while it is fresh, and large enough to matter.
function earlierDrops() {
  const ads = use("v1/ads", { flag: "ctr_drop", limit: 1 }, SELDOM).data?.total;
  return ads > 0 && html("a", { href: linkTo({ view: "ads", flag: "ctr_drop" }) }, `The CTR of ${counted(ads, "ad")} has dropped and is still down.`);
}

// For the overview, which also says so when there is none.
export function allIncidents(resource) {
  if (resource.data?.incidents.length) return incidentCard(resource.data.incidents);
  return card("calm", null, once(resource, ({ caught_up: isCaughtUp }) => (isCaughtUp && !resource.failure
    ? html("p", {}, html("span", { class: "calm" }, "There is no open incident. "), earlierDrops())
    : html("p", { class: "soft" }, "No incident was open, but none can be found until the counts are current again.")), "line"));
}
