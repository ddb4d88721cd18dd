// Finding things: every alert in retention, and ids.

import { html } from "./dom.js";
import * as parts from "./parts.js";
import * as words from "./words.js";

const STATES = {
  "": "Any", untaken: "Not taken", acknowledged: "In hand", closed: "Closed", ...parts.OUTCOMES,
  live: "Not ended", ended: "Ended", withdrawn: "Withdrawn",
};

function filters(query) {
  const text = (label, name) => parts.field(label, html("input", { name, value: query[name], autocomplete: "off" }));
  const option = ([value, label]) => html("option", { value, selected: value === query.state && "" }, label);
  return html("form", { class: "filters panel", "data-leads-to": "#/history" },
    parts.timeField("From", "from", query), parts.timeField("To", "to", query),
    text("Table", "table"), text("Gambler", "gambler"), text("Alert id", "id"),
    parts.field("State", html("select", { name: "state" }, Object.entries(STATES).map(option))),
    html("button", { class: "button main" }, "Find"));
}

export function historyPage({ alerts: found, query, status }) {
  const { after, ...firstPage } = query;
  const link = (target, text) => html("a", { class: "button", href: words.address("#/history", target) }, text);
  return html("div", { class: "stack" },
    html("h1", {}, "History"),
    filters(query),
    parts.panel(words.counted(found.total, "alert"), "latest first",
      parts.alertList(parts.itemsOf(found), status.loading.includes("alerts") ? "Not known yet." : "None."),
      html("p", { class: "buttons" }, after && link(firstPage, "Latest"), found.next && link({ ...query, after: found.next }, "Older"))));
}

export function searchPage({ search }) {
  const { gamblers, tables, silent_tables: silent, alerts } = search;
  if (![gamblers, tables, silent, alerts].some((found) => found.length)) {
    return parts.absence("Nothing found", "Part of an id finds those with an alert or heard from lately. A whole id finds anybody with kept throws.");
  }
  return html("div", { class: "stack" },
    html("h1", {}, "Search"),
    alerts.length > 0 && parts.panel("Alert", null, parts.alertList(parts.itemsOf(search))),
    tables.length > 0 && parts.panel("Tables", parts.shownOf(tables.length, search.total_tables), parts.tableTiles(tables)),
    silent.length > 0 && parts.panel("Tables not heard from lately", null, html("p", {}, words.listed(silent.map(words.tableLink)))),
    gamblers.length > 0 &&
      parts.panel("Gamblers", parts.shownOf(gamblers.length, search.total_gamblers), parts.gamblerList(gamblers)));
}
