import { adPath, get, latestOnly } from "./api.js";
import { byId, chance, figure, flagChip, html, whole } from "./dom.js";

const NEXT_EXPOSURE = 100;
const amount = (number) => (number === null ? "unknown" : figure(number, 4));
const range = ({ lower, upper }) => `${amount(lower)} to ${amount(upper)}`;

function row([name, measure, prediction]) {
  const { posterior, threshold, exposure, observations } = measure;
  const basis = exposure === null ? `${whole(observations)} seen` : `${figure(measure.total, 9)} in ${figure(exposure, 9)}`;
  const beyond = threshold && `above ${amount(threshold.value)}: ${chance(threshold.p_above)}`;
  return html("tr", {},
    html("td", {}, html("b", {}, name), html("div", {}, html("small", {}, `${measure.kind}, ${basis}`), measure.flags.map(flagChip))),
    html("td", {}, html("b", {}, amount(posterior.mean)), html("div", {}, html("small", {}, range(posterior))), html("small", {}, beyond)),
    html("td", {}, prediction && range(prediction), html("div", {}, html("small", {}, exposure === null ? "next one" : `next ${NEXT_EXPOSURE}`))));
}

const fetchPredictions = (ad) => Promise.all(Object.entries(ad.measures).map(async ([name, measure]) => {
  const next = measure.exposure === null ? 1 : NEXT_EXPOSURE;
  return [name, measure, await get(`${adPath(ad.ad_id)}/measures/${name}/predictive`, { next }).catch(() => null)];
}));

export const showMeasures = latestOnly(fetchPredictions, (rows) => {
  const head = html("tr", {}, ["Measure", "Mean", "To come"].map((title) => html("th", {}, title)));
  byId("measures").replaceChildren(...(rows.length ? [html("h3", {}, "Measures"), html("table", {}, head, rows.map(row))] : []));
});
