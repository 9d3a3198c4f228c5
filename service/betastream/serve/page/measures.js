// An ad's conversions, durations and values.

import { adPath } from "./api.js";
import { html } from "./dom.js";
import { chip } from "./flags.js";
import { chance, figure, whole } from "./format.js";
import { card, small, table } from "./parts.js";
import { SELDOM, use } from "./resources.js";

const NEXT_EXPOSURE = 100;
const FLAG_NAMES = { low_evidence: "too few seen", prior_sensitive: "rests on assumptions", widened: "varies widely" };

const amount = (number, digits) => (number === null ? "unknown" : Math.abs(number) < 1e9 ? figure(number, digits) : number.toPrecision(digits));
const isUnseen = ({ observations, exposure }) => !observations && !exposure;

// With enough digits to tell the bounds apart.
function amounts({ mean, lower, upper }) {
  const spread = Math.abs(mean) / (upper - lower);
  const digits = Number.isFinite(spread) && spread > 100 ? Math.min(Math.ceil(Math.log10(spread)) + 1, 12) : 3;
  const [middle, from, to] = [mean, lower, upper].map((number) => amount(number, digits));
  return { mean: middle, range: `${from} to ${to}` };
}

function nameCell({ name, kind, total, exposure, observations, flags }) {
  const basis = exposure === null ? `${whole(observations)} seen` : `${figure(total, 9)} in ${figure(exposure, 9)}`;
  return [html("span", { class: "name" }, name), flags.map((flag) => chip(FLAG_NAMES[flag] ?? flag, "plain")), small(`${kind}, ${basis}`)];
}

function meanCell({ posterior, threshold }) {
  const { mean, range } = amounts(posterior);
  return [html("b", {}, mean), small(range), threshold && small(`above ${figure(threshold.value, 6)}: ${chance(threshold.p_above)}`)];
}

export function measureTable(ad) {
  const rows = Object.entries(ad.measures).map(([name, measure]) => ({ name, ...measure }));
  const toCome = ({ name, exposure }) => {
    const next = exposure === null ? 1 : NEXT_EXPOSURE;
    const prediction = use(`${adPath(ad.ad_id)}/measures/${name}/predictive`, { next }, SELDOM).data;
    return prediction && [amounts(prediction).range, small(exposure === null ? "for the next one" : `in the next ${next}`)];
  };
  return rows.length > 0 && card("measures", "Measures", table([
    { title: "Measure", cell: nameCell },
    { title: "Mean", kind: "number", cell: (row) => (isUnseen(row) ? small("none seen") : meanCell(row)) },
    { title: "To come", kind: "number", cell: (row) => !isUnseen(row) && toCome(row) },
  ], rows, (row) => row.name));
}
