// What is around every view: the search, the service's state, and signing in and out.

import { FIRST_PAGE } from "./ads.js";
import { forgetToken, hasToken, keepToken } from "./api.js";
import { html } from "./dom.js";
import { counted, whole } from "./format.js";
import { card, heading } from "./parts.js";
import { forgetAll, staleness } from "./resources.js";
import { amend, go, linkTo, state } from "./route.js";

function startAfresh() {
  forgetAll();
  dispatchEvent(new Event("redraw"));
}

function signOut() {
  forgetToken();
  startAfresh();
}

function searchField() {
  const oninput = ({ target }) => {
    if (state().view === "ads") amend({ search: target.value || null, ...FIRST_PAGE });
    else go(linkTo({ view: "ads", search: target.value }), { stays: true });
  };
  const label = "Search ads and campaigns";
  return html("input", { id: "search", type: "search", autocomplete: "off", placeholder: label, "aria-label": label, value: state().search ?? "", oninput });
}

// The state's name and its tone, and a notice if the figures are not current.
function condition({ data, failure: own }) {
  const { failure = own, isOverdue } = staleness();
  if (failure) return ["Not current", "bad", `${failure.message} ${data ? "The figures here are from before that. " : ""}The page keeps trying.`];
  if (!data) return ["Connecting", "plain"];
  if (data.caught_up) return isOverdue ? ["Updating", "plain"] : ["Live", "good"];
  const waiting = data.lag_records ? `${counted(data.lag_records, "record")} ${data.lag_records === 1 ? "is" : "are"} still to be read. ` : "";
  return ["Behind", "warn", `Counting is behind the stream. ${waiting}Until it catches up, flags for changes and missed targets are withheld.`];
}

export function bar(summary, viewName) {
  const [name, tone, notice] = condition(summary);
  const tab = (text, wanted, own) => html("a", { href: linkTo(wanted), "aria-current": viewName === own && "page" }, text);
  return [
    html("div", { class: "bar" },
      brand(),
      html("nav", { "aria-label": "Views" }, tab("Overview", {}, "overview"), tab("Ads", { view: "ads" }, "ads")),
      searchField(),
      html("p", { id: "status", class: tone, role: "status" }, name),
      hasToken() && html("button", { id: "sign-out", class: "quiet", onclick: signOut }, "Sign out")),
    html("div", { role: "alert" }, notice && html("p", { id: "notice", class: tone }, notice)),
  ];
}

export const brand = () => html("span", { class: "brand" }, html("img", { src: "page/icon.svg", alt: "", width: 24, height: 24 }), html("span", {}, "betastream"));

export function footer(summary) {
  if (!summary?.ads) return null;
  const totals = `${counted(summary.ads, "ad")}, ${counted(summary.impressions, "impression")} and ${counted(summary.clicks, "click")}`;
  return html("p", { id: "summary" }, `The store has ${totals}.`, summary.rejected > 0 && ` Events that were rejected as faulty: ${whole(summary.rejected)}.`);
}

// `isRefused` says that the service has turned down the token that was given.
export function signIn(isRefused) {
  const onsubmit = (event) => {
    event.preventDefault();
    keepToken(event.target.elements.token.value);
    startAfresh();
  };
  const content = card("login", null, html("h1", { tabindex: -1 }, "Sign in"), html("form", { onsubmit },
    html("label", {}, "The service's token",
      html("input", { id: "token", type: "password", autocomplete: "current-password", required: "", "aria-invalid": isRefused, "aria-describedby": "refusal" })),
    html("p", { id: "refusal", class: "bad", role: "alert" }, isRefused && "That token was not accepted. Check it for stray letters or quotation marks."),
    html("button", { class: "primary" }, "Sign in")));
  return { key: "sign in", title: "Sign in", content };
}

export const apology = (title, below) => ({ key: "apology", title, content: [heading(title, { below })] });
