import { adPath, get, latestOnly } from "./api.js";
import { predictionChart } from "./charts.js";
import { byId, chance, figure, html, percent, whole } from "./dom.js";

const BARS = 70;

function count(id) {
  const text = byId(id).value.trim();
  if (!/^(\d*|\d{1,3}([,. ]\d{3})+)$/.test(text)) return NaN;
  return text ? Number(text.replace(/\D/g, "")) : null;
}

async function predict(id) {
  const [impressions, atLeast] = [count("impressions"), count("at-least")];
  if (!(impressions > 0 && impressions <= 1e12 && atLeast <= 1e12)) return null;
  const path = `${adPath(id)}/predictive`;
  const { lower: first, upper: last } = await get(path, { impressions, level: 0.999 });
  const step = Math.ceil((last - first + 1) / BARS);
  const range = { pmf_from: first, pmf_to: Math.min(Math.max(last, first + 3), impressions), pmf_step: step };
  return { answer: await get(path, { impressions, at_least: atLeast, ...range }), step, atLeast };
}

function draw(result) {
  const place = byId("prediction");
  if (!result) return place.replaceChildren(html("p", { class: "note" }, "Enter whole numbers up to a trillion."));
  const { answer, step, atLeast } = result;
  const hoped = atLeast === null ? "" : ` The chance of ${whole(atLeast)} or more is ${chance(answer.p_at_least)}.`;
  const warning = answer.flags.includes("ctr_drop") ? " This ad's CTR has just dropped, so it may get fewer." : "";
  const range = `${percent(answer.level, 4)} sure: ${whole(answer.lower)} to ${whole(answer.upper)}`;
  return place.replaceChildren(
    html("p", {}, "Expect ", html("b", {}, figure(answer.mean)), ` clicks; ${range}.${hoped}${warning}`),
    predictionChart(answer, step, atLeast, place.clientWidth || 600));
}

export const showPrediction = latestOnly(predict, draw);
