// The floor, one table, and search results.

import { html } from "./dom.js";
import { diceKey, diceStrip, meter } from "./drawings.js";
import { transitionChart } from "./model.js";
import * as parts from "./parts.js";
import * as words from "./words.js";

const CARDS = 12;
const NEW_FOR_MS = 30_000;

function alertCard({ alert, table_id: table, heard, dice }) {
  const isNew = Math.abs(words.clock.now - Date.parse(alert.raised_at)) < NEW_FOR_MS;
  const gambler = html("a", { href: words.alertAddress(alert) }, words.id(alert.gambler_id));
  const suspected = (counts) => words.number(alert.suspected.faces.reduce((sum, face) => sum + counts[face - 1], 0));
  return html("li", { class: "card" },
    parts.labelled(["Gambler", isNew && parts.alertTag("New")],
      html("h3", { class: "large" }, gambler),
      html("span", { class: "dim" }, `raised ${words.time(alert.raised_at)}`, alert.previous_alert_id && ", not the first")),
    parts.labelled("Table",
      html("span", { class: "large" }, words.tableLink(table)),
      html("span", { class: "dim" }, `rolled ${words.ago(heard ?? alert.end)}`)),
    parts.labelled("Evidence",
      html("span", {},
        html("span", { class: "large" }, words.number(alert.evidence, 1)),
        html("span", { class: "dim" }, ` threshold\u00a0${words.number(alert.threshold, 1)}`)),
      meter(alert.evidence, alert.threshold)),
    parts.labelled("Video to pull", parts.video(alert, 2)),
    html("div", { class: "foot" },
      html("span", {},
        html("span", { class: "dim" }, "Suspected: "), parts.suspicion(alert),
        html("span", { class: "dim" }, ` ${suspected(alert.face_counts)} seen, ${suspected(alert.expected_counts)} expected`)),
      diceStrip(dice, alert)));
}

function liveAlerts(glances, status) {
  const sure = status.kafka_connected && !status.problems.length;
  const order = parts.shownOf(glances.length, status.live_alerts) ?? "strongest first";
  const rest = glances.slice(CARDS).map((glance) => glance.alert);
  return html("section", { id: "live" },
    parts.heading("Live alerts", glances.length > 0 && order),
    glances.length
      ? [html("ol", { class: "cards" }, glances.slice(0, CARDS).map(alertCard)), diceKey()]
      : html("div", { class: "panel calm" },
          html("strong", {}, sure ? "No live alerts" : "No alerts known"),
          sure ? "No gambler's evidence is over the threshold." : "The floor may not be watched just now."),
    rest.length > 0 && html("div", { class: "panel" }, parts.alertList(rest)));
}

export function floorPage({ floor, models, status }) {
  const tally = [
    parts.shownOf(floor.tables.length, floor.total_tables) ?? words.counted(floor.total_tables, "table"),
    `${words.number(floor.quiet_tables)} quiet`,
  ];
  return html("div", { class: "columns" },
    html("div", { class: "stack" },
      liveAlerts(floor.live_alerts, status),
      floor.ended_alerts.length > 0 &&
        parts.panel("Ended alerts", "the visit is over; the gambler is not cleared", parts.alertList(floor.ended_alerts))),
    html("div", { class: "stack" },
      html("section", {},
        parts.heading("Tables", tally.join(", ")),
        floor.tables.length ? parts.tableTiles(floor.tables) : parts.empty("No table has been heard from.")),
      models.history.length > 0 &&
        parts.panel("Swap rates", html("a", { href: "#/model" }, `model ${status.model_version}`), transitionChart(models))));
}

export function tablePage({ table: found }) {
  const { table } = found;
  const facts = table && [
    parts.labelled("Rolls a minute", html("span", { class: "large" }, parts.rate(table))),
    parts.labelled("Feed",
      html("span", { class: "large" }, table.quiet ? "Quiet" : "Live"),
      html("span", { class: "dim" }, `heard ${words.ago(table.heard)}`)),
    parts.labelled("Last roll, by the table's clock",
      html("span", { class: "large" }, words.time(table.last_time)),
      html("span", { class: "dim" }, parts.clockFault(table))),
    parts.labelled("Last thrower", html("span", { class: "large" }, words.gamblerLink(table.gambler_id))),
  ];
  return html("div", { class: "stack" },
    html("div", { class: "panel facts" },
      parts.labelled(["Table", table?.alerted_gamblers.length > 0 && parts.alertTag()], html("h1", { class: "large" }, words.id(found.table_id))),
      facts),
    parts.panel("Alerts that involve this table", null, found.alerts.length ? parts.alertList(found.alerts) : parts.empty("None.")),
    parts.panel("Gamblers last seen here", null,
      found.gamblers.length ? parts.gamblerList(found.gamblers) : parts.empty("None.")));
}

export function searchPage({ search }) {
  const { gamblers, tables } = search;
  if (!gamblers.length && !tables.length) {
    return parts.empty("No gambler or table that was heard from lately has that in its id.");
  }
  return html("div", { class: "stack" },
    tables.length > 0 &&
      parts.panel("Tables", parts.shownOf(tables.length, search.total_tables), parts.tableTiles(tables)),
    gamblers.length > 0 &&
      parts.panel("Gamblers", parts.shownOf(gamblers.length, search.total_gamblers), parts.gamblerList(gamblers)));
}
