// Figures and times in words.

const LOCALE = "en-GB";
const MOST_DECIMALS = 6;

export const whole = (number) => Math.round(number).toLocaleString("en");
export const figure = (number, digits = 3) => number.toLocaleString("en", { maximumSignificantDigits: digits });
export const compact = (number) => number.toLocaleString("en", { notation: "compact", maximumSignificantDigits: 3 });
export const percent = (rate, digits = 3) => (rate > 0 && rate < 1e-7 ? "≈0%" : `${figure(rate * 100, digits)}%`);
export const chance = (p) => (p > 0.995 ? "over 99%" : p < 0.005 ? "under 1%" : `${Math.round(p * 100)}%`);
export const signed = (change) => (Math.abs(change) < 0.005 ? "0%" : `${change < 0 ? "−" : "+"}${whole(Math.abs(change) * 100)}%`);
export const counted = (number, noun) => `${whole(number)} ${noun}${Math.round(number) === 1 ? "" : "s"}`;
export const capitalized = (text) => text.charAt(0).toUpperCase() + text.slice(1);
export const campaignName = (name) => name || "No campaign";

// An estimate and its bounds, with enough decimals to tell the bounds apart. views/terminal.py has the same rule.
export function percents({ mean, lower, upper }) {
  const width = upper - lower;
  const step = Math.min(Math.max(mean / 100, width / 20), width) * 100;
  const decimals = step > 0 ? Math.min(Math.max(-Math.floor(Math.log10(step)), 0), MOST_DECIMALS) : 0;
  const [middle, from, to] = [mean, lower, upper].map((rate) => `${(rate * 100).toFixed(decimals)}%`);
  return { mean: middle, range: `${from} to ${to}` };
}

const formats = new Map();

function formatted(time, timeZone, options) {
  const key = JSON.stringify([timeZone, options]);
  // The service also takes the zone of its own machine, of which a browser knows nothing.
  if (!formats.has(key)) formats.set(key, new Intl.DateTimeFormat(LOCALE, { timeZone: timeZone === "localtime" ? undefined : timeZone, ...options }));
  return formats.get(key).format(new Date(time));
}

export const dayOf = (time, zone) => formatted(time, zone, { day: "numeric", month: "short" });
export const dateOf = (time, zone) => formatted(time, zone, { day: "numeric", month: "short", year: "numeric" });
export const clockOf = (time, zone) => formatted(time, zone, { hour: "2-digit", minute: "2-digit" });
export const momentOf = (time, zone) => `${dayOf(time, zone)}, ${clockOf(time, zone)}`;

// An ad that has had no event for two days is spoken of in the past.
export const isRunning = (ad) => Date.now() - Date.parse(ad.last_event) < 2 * 86400000;
