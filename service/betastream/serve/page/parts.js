// The pieces that views are made of.

import { html } from "./dom.js";
import { capitalized } from "./format.js";
import { canGoBack, linkTo } from "./route.js";

export const note = (...text) => html("p", { class: "note" }, text);
export const empty = (...text) => html("p", { class: "empty" }, text);
export const small = (...text) => html("small", {}, text);
export const grid = (key, ...cards) => html("div", { class: "columns", "data-key": key }, cards);

// Draws a resource's data, or says that it is on its way or has failed. `size` reserves room for it.
export function once({ data, failure }, draw, size = "lines") {
  if (data) return draw(data);
  if (failure) return html("p", { class: `empty ${size}` }, `This could not be loaded. ${failure.message}`);
  return html("div", { class: `loading ${size}`, role: "img", "aria-label": "Loading" });
}

export function card(id, title, ...content) {
  const heading = title && html("h2", { id: `${id}-title` }, title);
  return html("section", { id, class: "card", "data-key": id, "aria-labelledby": title && `${id}-title` }, heading, content);
}

export const tile = (name, value, ...details) =>
  html("div", { class: "tile" }, html("dt", {}, name), html("dd", {}, html("b", {}, value), details.filter(Boolean).map((each) => small(each))));
export const tiles = (...each) => html("dl", { id: "tiles", class: "tiles", "data-key": "tiles" }, each);

export function heading(title, { above, beside, below } = {}) {
  const back = canGoBack() && html("button", { id: "back", class: "quiet", onclick: () => history.back() }, "← Back");
  return html("div", { class: "heading", "data-key": "heading" },
    html("div", {},
      above && html("p", { class: "crumbs" }, back, above),
      html("h1", { tabindex: -1 }, html("bdi", {}, title)),
      below && html("p", { class: "soft" }, below)),
    beside && html("div", { class: "actions" }, beside));
}

// Each column has a `title`, a function `cell` of the row, and perhaps a `kind`, which is its class.
export function table(columns, rows, keyOf) {
  const shown = columns.filter(Boolean);
  return html("table", {},
    html("thead", {}, html("tr", {}, shown.map(({ title, kind }) => html("th", { scope: "col", class: kind }, title)))),
    html("tbody", {}, rows.map((row) =>
      html("tr", { "data-key": keyOf(row) }, shown.map(({ cell, kind }) => html("td", { class: kind }, cell(row)))))));
}

export const nameLink = (wanted, name) => html("a", { href: linkTo(wanted), class: "name" }, html("bdi", {}, name));
export const hidden = (text) => html("span", { class: "unseen" }, text);

export function missing(kind, name) {
  return [
    heading(name, { above: capitalized(kind) }),
    card("missing", null, empty(`No event has been counted for this ${kind}. Check its spelling, or `,
      html("a", { href: linkTo({ view: "ads" }) }, "look through all ads"), ".")),
  ];
}
