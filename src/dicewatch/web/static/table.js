// One table: its feed, its fairness over a period, and who is there.

import { html } from "./dom.js";
import { countChart } from "./drawings.js";
import * as parts from "./parts.js";
import { unread } from "./throws.js";
import * as words from "./words.js";

const HOUR_MS = 3_600_000;
const PERIODS = { "Last 8 hours": 8, "24 hours": 24, "7 days": 168 };
const VERDICTS = { even: "Even", uneven: "Uneven", "too few": "Too few throws" };

function periodForm(name, query) {
  const minute = Math.floor(words.clock.now / 60_000) * 60_000;
  const link = (text, more) => html("a", { "data-key": text, href: words.address("#/table", { id: name, ...more }) }, text);
  return html("form", { class: "filters", "data-leads-to": "#/table", "data-key": `${query.from} ${query.to}` },
    html("input", { type: "hidden", name: "id", value: name }),
    parts.timeField("From", "from", query), parts.timeField("To", "to", query),
    html("button", { class: "button main" }, "Show"),
    parts.printButton(),
    html("span", { class: "presets" },
      Object.entries(PERIODS).map(([text, hours]) => link(text, { from: new Date(minute - hours * HOUR_MS).toISOString() })),
      link("All kept", {})));
}

function fairness({ first, last, fairness: found }) {
  if (!found.throws) return parts.empty("No throw is kept from this period.");
  const comparison = ({ title, labels, seen, expected, chi_square: statistic, degrees_of_freedom: freedom }) =>
    html("div", {},
      countChart(title, labels, seen, expected),
      html("p", { class: "key" }, freedom > 0 && `χ² = ${words.number(statistic, 1)} on ${words.counted(freedom, "degree")} of freedom`));
  return [
    html("p", { class: "summary" }, parts.tag(VERDICTS[found.verdict], found.verdict === "uneven" && "alerted"), " ", found.summary),
    html("p", { class: "dim" },
      `${words.counted(found.throws, "throw")} from ${words.dated(first)} to ${words.dated(last)} ${words.zoneName()}.`),
    html("div", { class: "comparisons" }, found.comparisons.map(comparison)),
    html("p", { class: "key" },
      "The tick is where fair dice would end the bar. Pearson's chi-square test calls fair dice uneven once in 1,000 periods, ",
      "if the period was chosen without looking at its rolls."),
  ];
}

export function tablePage({ table: found, fairness: tested, query }) {
  const { table } = found;
  const facts = table && [
    parts.fact("Rolls a minute", parts.rate(table)),
    parts.fact("Feed", table.quiet ? "Quiet" : "Sending", `heard ${words.ago(table.heard)}`),
    parts.fact("Last roll, by the table's clock", words.time(table.last_time), parts.clockFault(table)),
    parts.fact("Last thrower", words.gamblerLink(table.gambler_id)),
  ];
  return html("div", { class: "stack" },
    html("div", { class: "panel facts" },
      parts.labelled(["Table", table?.alerted_gamblers.length > 0 && parts.alertTag()], html("h1", { class: "large" }, words.id(found.table_id))),
      facts),
    table?.faults.length > 0 &&
      html("p", { class: "panel faulty" }, html("strong", { class: "fault" }, `${parts.feedVerdict(table)}. `), parts.faultTexts(table)),
    html("div", { class: "columns" },
      html("div", { class: "stack" },
        parts.panel("Faces and totals against fair dice", null,
          periodForm(found.table_id, query), html("div", {}, unread(tested) || fairness(tested))),
        parts.panel("Alerts that involve this table",
          html("a", { class: "screen-only", href: words.address("#/history", { table: found.table_id }) }, "in history"),
          parts.alertList(parts.itemsOf(found)))),
      html("div", { class: "screen-only" }, parts.panel("Gamblers last seen here", null, parts.gamblerList(found.gamblers)))));
}
