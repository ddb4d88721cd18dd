// What one shift tells the next, on one page.

import { record } from "./cases.js";
import { html } from "./dom.js";
import { troubles } from "./header.js";
import * as parts from "./parts.js";
import * as words from "./words.js";

function caseList(cases, items, none) {
  const entry = (found) => {
    const item = items.get(found.alerts.at(-1));
    return item && html("li", { "data-key": `case ${found.id}` },
      html("p", {},
        html("strong", {}, parts.subjectLink(item)), " ", parts.alertState(item), ` ${item.words.suspicion}, at `,
        words.listed(item.alert.table_ids.slice(0, 3).map(words.tableLink)),
        found.alerts.length > 1 && `; ${found.alerts.length} alerts`, " · ", parts.caseState(item)),
      record(found.actions));
  };
  return html("div", { class: "listing" }, html("ol", { class: "worked", "data-rows": "" }, cases.map(entry)), parts.empty(none));
}

const tableTrouble = (table) => [
  `table ${table.table_id}`,
  words.tableLink(table.table_id),
  [table.quiet && `Quiet since ${words.time(table.heard)}. `, parts.faultTexts(table)],
];

export function handoverPage({ handover, status, query }) {
  const items = new Map(handover.latest_alerts.map((item) => [item.alert.id, item]));
  const { closed = [], open = [] } = Object.groupBy(handover.cases, ({ state }) => (state === "closed" ? "closed" : "open"));
  const none = status.loading.includes("alerts") ? "Not known yet." : "None.";
  return html("div", { class: "stack sheet" },
    html("div", {},
      html("h1", {}, "Handover"),
      html("p", { class: "dim" },
        `${words.dated(handover.from)} to ${words.dated(status.now)} ${words.zoneName()}: ${words.counted(handover.alerts_in_period, "alert")}.`)),
    html("form", { class: "filters", "data-leads-to": "#/handover" },
      parts.timeField("Shift began", "from", query), html("button", { class: "button main" }, "Show"), parts.printButton()),
    html("div", { class: "print-only" }, troubles(status).map(([name, meaning]) => html("p", {}, html("strong", {}, `${name}. `), meaning))),
    parts.panel("Not taken", parts.shownOf(handover.untaken.length, status.untaken_alerts), parts.alertList(handover.untaken, none)),
    parts.panel("In hand", null, caseList(open, items, none)),
    parts.panel("Closed in this shift", null, caseList(closed, items, none)),
    html("div", { class: "halves" },
      parts.worthALook(handover, "Nobody."),
      parts.panel("Tables that are quiet or faulty", null, parts.list(["Table", "Trouble"], handover.tables.map(tableTrouble)))));
}
