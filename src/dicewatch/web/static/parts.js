// What several pages share.

import { classes, html } from "./dom.js";
import { die } from "./drawings.js";
import * as words from "./words.js";

const CLOCK_SLACK_MS = 120_000;

export const panel = (title, aside, ...content) =>
  html("section", { class: "panel" }, heading(title, aside), content);

export const heading = (title, aside) =>
  html("div", { class: "heading" }, html("h2", {}, title), html("span", { class: "dim" }, aside));

export const empty = (...text) => html("p", { class: "empty" }, text);

export const alertTag = (text = "Alert") => html("span", { class: "tag alerted" }, `▲ ${text}`);

export const labelled = (label, ...content) =>
  html("div", { class: "labelled" }, html("small", {}, label), content);

export function list(heads, rows) {
  const row = (tag, cells) => html("tr", {}, cells.map((cell) => html(tag, {}, cell)));
  return html("table", { class: "list" },
    html("thead", {}, row("th", heads)),
    html("tbody", {}, rows.map((cells) => row("td", cells))));
}

export function suspicion(alert) {
  const { kind, faces } = alert.suspected;
  const drawn = faces.map((face) => die(face, alert.face_counts.length));
  return html("span", { class: "suspicion" }, html("span", {}, kind.replace(/[_-]/g, " ")), drawn);
}

// The latest stay first. An alert lists only the latest ones, and may reach further back.
export function video(alert, most = Infinity) {
  const spans = alert.spans.slice(-most);
  const row = (span) =>
    html("li", {}, words.tableLink(span.table_id), html("span", {}, words.period(span.start, span.end)));
  const earlier = spans.every((span) => span.start > alert.start);
  return html("ul", { class: "video" },
    spans.toReversed().map(row),
    earlier && html("li", { class: "dim more" }, `and earlier stays, from ${words.time(alert.start)}`));
}

export const alertList = (alerts) =>
  list(["Gambler", "Status", "Suspected", "Evidence", "Tables", "From – to"],
    alerts.map((alert) => [
      html("a", { href: words.alertAddress(alert) }, words.id(alert.gambler_id)),
      alert.status === "ended" ? "visit over" : alertTag("Live"),
      suspicion(alert),
      words.number(alert.evidence, 1),
      [words.listed(alert.table_ids.slice(0, 3).map(words.tableLink)), alert.table_ids.length > 3 && ", …"],
      words.period(alert.start, alert.end),
    ]));

export const gamblerList = (gamblers) =>
  list(["Gambler", "Last table", "Last heard", ""],
    gamblers.map((gambler) => [
      words.gamblerLink(gambler.gambler_id),
      words.tableLink(gambler.table_id),
      gambler.heard && words.ago(gambler.heard),
      gambler.alerted && alertTag(),
    ]));

// Video is found by event time, so it matters when a table's times are not ours.
export function clockFault(table) {
  const ahead = Date.parse(table.last_time) - Date.parse(table.heard);
  if (Math.abs(ahead) < CLOCK_SLACK_MS) return null;
  return `times ${words.duration(Math.abs(ahead))} ${ahead > 0 ? "ahead" : "behind"}`;
}

export const rate = (table) => words.number(table.rolls_per_minute, table.rolls_per_minute < 10 ? 1 : 0);

function tableTile(table) {
  const alerted = table.alerted_gamblers.length > 0;
  const look = classes("tile", alerted && "alerted", table.quiet && "quiet");
  const silence = words.duration(words.clock.now - Date.parse(table.heard));
  return html("a", { class: look, href: words.address("#/table", { id: table.table_id }) },
    html("strong", {}, words.id(table.table_id), alerted && alertTag()),
    table.quiet
      ? html("span", { class: "silence" }, `Quiet for ${silence}`)
      : html("span", {}, rate(table), html("span", { class: "dim" }, " rolls/min")),
    // Never the last thrower, who would seem to be the suspect.
    alerted && html("small", { class: "suspects" }, words.listed(table.alerted_gamblers.map(words.id))),
    html("small", {}, clockFault(table)));
}

export const tableTiles = (tables) => html("div", { class: "tiles" }, tables.map(tableTile));

export const shownOf = (shown, total) => (shown < total ? `${shown} of ${words.number(total)} shown` : null);
