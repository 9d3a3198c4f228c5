// Elements are built node by node and never from markup, so an id stays text whatever it holds.

export const byId = (id) => document.getElementById(id);

function filled(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children.flat().filter((child) => child || child === 0));
  return element;
}

export const html = (tag, attributes, ...children) => filled(document.createElement(tag), attributes, children);
export const svg = (tag, attributes, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

export const whole = (number) => Math.round(number).toLocaleString("en");
export const figure = (number, digits = 3) => number.toLocaleString("en", { maximumSignificantDigits: digits });
export const percent = (rate, digits = 3) => (rate > 0 && rate < 1e-7 ? "≈0%" : `${figure(rate * 100, digits)}%`);
export const chance = (p) => (p > 0.999 ? "over 99.9%" : p < 0.001 ? "under 0.1%" : percent(p));
export const words = (name) => name.replaceAll("_", " ").replace("ctr", "CTR");
export const flagChip = (flag) => html("span", { class: `flag ${flag}` }, words(flag));
