// The clicks that an ad's next impressions will bring.

import { adPath } from "./api.js";
import { predictionChart } from "./charts.js";
import { html } from "./dom.js";
import { chance, figure, percent, whole } from "./format.js";
import { empty, once } from "./parts.js";
import { SELDOM, after, use } from "./resources.js";
import { amend, state } from "./route.js";

const BARS = 60;
const MOST = 1e12;
const FIELDS = {
  impressions: { label: "Impressions", usual: "10,000" },
  over: { label: "Over days", usual: "1" },
  goal: { label: "Clicks hoped for", usual: "", placeholder: "optional" },
};

const typed = (name) => state()[name] ?? FIELDS[name].usual;

// NaN unless it is a whole number, with or without separators. An empty field gives null.
function count(name) {
  const text = typed(name).trim();
  if (!/^(\d*|\d{1,3}([,. ]\d{3})+)$/.test(text)) return NaN;
  return text ? Number(text.replace(/\D/g, "")) : null;
}

function sentence({ mean, lower, upper, level, p_at_least: reached, flags }, goal) {
  const expected = mean >= 10 ? whole(mean) : figure(mean, 2);
  const range = upper === 0 ? "none" : lower === upper ? whole(lower) : `${whole(lower)} to ${whole(upper)}`;
  const hoped = !goal ? "" : ` The chance of ${whole(goal)} or more is ${chance(reached)}.`;
  const warning = flags.includes("ctr_drop") ? " Its CTR has dropped, so it may get fewer." : "";
  return html("p", { class: "lead" }, "Expect ", html("b", {}, expected), ` click${expected === "1" ? "" : "s"}; ${percent(level, 4)} sure: ${range}.${hoped}${warning}`);
}

function prediction(id) {
  const [impressions, days, goal] = Object.keys(FIELDS).map(count);
  if (!(impressions > 0 && impressions <= MOST && goal <= MOST)) return empty("Enter whole numbers up to a trillion.");
  if (goal > impressions) return empty("There cannot be more clicks than impressions.");
  if (!(days >= 1 && days <= 365)) return empty("Enter 1 to 365 days.");
  const path = `${adPath(id)}/predictive`;
  const answer = use(path, { impressions, days, at_least: goal }, SELDOM);
  const span = use(path, { impressions, days, level: 0.999 }, SELDOM);
  let [bars, step] = [after(span), 1];
  if (span.data) {
    const { lower, upper } = span.data;
    step = Math.ceil((upper - lower + 1) / BARS);
    bars = use(path, { impressions, days, pmf_from: lower, pmf_to: Math.min(Math.max(upper, lower + 3), impressions), pmf_step: step }, SELDOM);
  }
  return [once(answer, (data) => sentence(data, goal), "line"), !answer.failure && once(bars, (data) => predictionChart(data, step, goal))];
}

export function calculator(id) {
  const field = ([name, { label, placeholder }]) => html("label", {}, label,
    html("input", { id: name, inputmode: "numeric", autocomplete: "off", placeholder, value: typed(name), oninput: (event) => amend({ [name]: event.target.value }) }));
  return [html("div", { class: "fields" }, Object.entries(FIELDS).map(field)), html("div", { id: "prediction" }, prediction(id))];
}
