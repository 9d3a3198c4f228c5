// What each flag is called, and what it means for one ad.

import { html } from "./dom.js";
import { counted, figure, momentOf, percent } from "./format.js";

export const FLAGS = {
  ctr_drop: {
    name: "CTR dropped",
    tone: "bad",
    isWithheld: true,
    reason: ({ change }, zone) => `Since ${momentOf(change.since, zone)} ${dropWords(change.ratio)}.`,
  },
  ctr_spike: {
    name: "CTR jumped",
    tone: "info",
    isWithheld: true,
    reason: ({ change }, zone) => `Since ${momentOf(change.since, zone)} its CTR has been ${figure(change.ratio, 2)} times what it was.`,
  },
  fatigue: {
    name: "wearing off",
    tone: "warn",
    isWithheld: true,
    reason: () => "Its CTR has been falling for weeks, faster than that of the other ads.",
  },
  below_target: {
    name: "below target",
    tone: "bad",
    isWithheld: true,
    reason: (ad) => `There is strong evidence that it misses its target of ${percent(ad.target.ctr)}.`,
  },
  excess_clicks: {
    name: "more clicks than impressions",
    tone: "bad",
    reason: () => "Some of its impressions are missing, or some of its clicks are counted twice.",
  },
  low_evidence: {
    name: "too few impressions",
    tone: "warn",
    reason: (ad) => `It needs about ${counted(ad.evidence.impressions_needed, "more impression")}.`,
  },
  prior_sensitive: {
    name: "rests on assumptions",
    tone: "plain",
    reason: (ad) => `What was assumed beforehand makes up ${percent(ad.prior.weight, 2)} of this estimate.`,
  },
  prior_conflict: {
    name: "unlike similar ads",
    tone: "plain",
    reason: () => "Its counts are far from what was expected of such an ad.",
  },
};

const dropWords = (ratio) => (ratio < 0.01 ? "it has had almost no clicks" : `its CTR has been ${percent(ratio, 2)} of what it was`);

export const chip = (text, tone) => html("span", { class: `chip ${tone}` }, text);
export const flagChip = (flag) => chip(FLAGS[flag].name, FLAGS[flag].tone);

// The gravest first. An ad with too few impressions nearly always rests on assumptions too, so that goes unsaid.
export const toldFlags = (flags) =>
  Object.keys(FLAGS).filter((flag) => flags.includes(flag) && !(flag === "prior_sensitive" && flags.includes("low_evidence")));
