// What several pages share.

import { classes, html } from "./dom.js";
import * as words from "./words.js";

const CLOCK_SLACK_MS = 120_000;

export const OUTCOMES = { confirmed: "Cheating confirmed", equipment: "Equipment at fault", unfounded: "Unfounded" };

export const panel = (title, aside, ...content) =>
  html("section", { class: "panel" }, heading(title, aside), content);

export const heading = (title, aside) =>
  html("div", { class: "heading" }, html("h2", {}, title), html("span", { class: "dim" }, aside));

export const empty = (...text) => html("p", { class: "empty" }, text);

export const absence = (title, text) => html("div", { class: "panel calm" }, html("h1", {}, title), text);

export const tag = (text, look) => html("span", { class: classes("tag", look) }, text);

export const alertTag = (text = "Alert") => tag(`▲ ${text}`, "alerted");

export const labelled = (label, ...content) =>
  html("div", { class: "labelled" }, html("small", {}, label), content);

export const fact = (label, value, note) =>
  labelled(label, html("span", { class: "large" }, value), html("span", { class: "dim" }, note));

export const field = (label, control) => html("label", {}, html("small", {}, label), control);

export const timeField = (label, name, query) =>
  field(`${label} (${words.zoneName()})`,
    html("input", { type: "datetime-local", name, value: words.toInput(query[name]), max: "2999-12-31T23:59" }));

export const printButton = () => html("button", { class: "button", type: "button", "data-prints": "" }, "Print");

// Each row is its key and then its cells. `none` stands in while there are no rows.
export function list(heads, rows, none = "None.") {
  const row = ([key, ...cells]) =>
    html("tr", { "data-key": key }, cells.map((cell, i) => html("td", { "data-head": heads[i] }, html("span", {}, cell))));
  return html("div", { class: "listing" },
    html("table", { class: "list" },
      html("thead", {}, html("tr", {}, heads.map((head) => html("th", { scope: "col" }, head)))),
      html("tbody", { "data-rows": "" }, rows.map(row))),
    empty(none));
}

// An item is an alert with its details.
export const itemsOf = ({ alerts, details }) => alerts.map((alert) => ({ alert, ...details[alert.id] }));

export const subjectLink = ({ alert, words: said }) =>
  html("a", { href: words.alertAddress(alert) }, said.subject === "table" && "Table ", words.id(said.name));

export function alertState(item) {
  if (item.words.state !== "live") return tag(item.words.state);
  return item.on_the_floor ? tag("live", "live") : tag("past");
}

export function caseState({ state, untaken, taken_by: holder, outcome }) {
  if (state === "closed") return OUTCOMES[outcome];
  return [untaken && [alertTag("Not taken"), " "], holder && ["with ", words.id(holder)]];
}

// With only the alert to go by, the subject may have rolled since.
export const lastRoll = (item) =>
  item.evidence_is === "current" ? `rolled ${words.ago(item.last_roll)}` : `until ${words.time(item.last_roll)}`;

export const figure = (item) => [words.number(item.evidence, 1), item.evidence_is === "peak" && html("small", {}, " peak")];

// The latest hand first.
export function video(alert, most = Infinity) {
  const spans = alert.spans.toSorted((a, b) => b.start.localeCompare(a.start)).slice(0, most);
  const row = (span) =>
    html("li", { "data-key": `${span.start} ${span.table_id}` },
      words.tableLink(span.table_id), html("span", {}, words.period(span.start, span.end)));
  const more = alert.spans.length - spans.length + alert.spans_left_out;
  const earlier = more > 0 || spans.every((span) => span.start > alert.start);
  return html("ul", { class: "video" },
    spans.map(row),
    earlier && html("li", { class: "dim more" }, `and ${more || "some"} more, from ${words.time(alert.start)}`));
}

export const alertList = (items, none) =>
  list(["Subject", "Raised", "Alert", "Suspected", "Evidence", "Tables", "Case"],
    items.map((item) => [
      `alert ${item.alert.id}`,
      subjectLink(item),
      words.time(item.alert.raised_at),
      alertState(item),
      item.words.suspicion,
      figure(item),
      [words.listed(item.alert.table_ids.slice(0, 3).map(words.tableLink)), item.alert.table_ids.length > 3 && ", …"],
      caseState(item),
    ]), none);

export const gamblerList = (gamblers) =>
  list(["Gambler", "Last table", "Last roll"],
    gamblers.map((gambler) => [
      `gambler ${gambler.gambler_id}`,
      [words.gamblerLink(gambler.gambler_id), " ", gambler.alerted && alertTag()],
      words.tableLink(gambler.table_id),
      gambler.last_roll ? words.ago(gambler.last_roll) : "not lately",
    ]));

export function worthALook({ worth_a_look: subjects, worth_a_look_rolls: rolls }, none) {
  const row = (each) => [
    `look ${each.gambler_id}`,
    each.subject === "table" ? "the table's dice" : words.gamblerLink(each.gambler_id),
    words.tableLink(each.table_id),
    words.number(each.evidence, 1),
    words.ago(each.last_roll),
  ];
  return panel("Worth a look", "not alerts",
    html("p", { class: "dim" }, `Fair dice reach this level about once in ${words.number(rolls)} rolls. It pages nobody.`),
    list(["Who", "Table", "Evidence", "Rolled"], subjects.map(row), none));
}

// Video is found by event time, so it matters when a table's times are not ours.
export function clockFault(table) {
  const ahead = Date.parse(table.last_time) - Date.parse(table.heard);
  if (Math.abs(ahead) < CLOCK_SLACK_MS) return null;
  return `times ${words.duration(Math.abs(ahead))} ${ahead > 0 ? "ahead" : "behind"}`;
}

export const rate = (table) => words.number(table.rolls_per_minute, table.rolls_per_minute < 10 ? 1 : 0);

export const feedVerdict = ({ faults }) =>
  faults.some((fault) => fault.excusing) ? "Feed faulty: its rolls count against nobody" : faults.length > 0 && "Feed irregular";

export const faultTexts = (table) => table.faults.map((fault) => words.visible(fault.text)).join(" ");

function tableTile(table) {
  const alerted = table.alerted_gamblers.length > 0;
  const look = classes("tile", alerted && "alerted", table.quiet && "quiet", table.faults.length > 0 && "faulty");
  const silence = words.duration(words.clock.now - Date.parse(table.heard));
  const suspect = (name) => (words.tableOf(name) === null ? words.id(name) : "the table");
  const href = words.tableAddress(table.table_id);
  return html("a", { class: look, href, "data-key": `table ${table.table_id}`, title: faultTexts(table) || null },
    html("strong", {}, words.id(table.table_id), alerted && alertTag()),
    table.quiet
      ? html("span", { class: "dim" }, `Quiet for ${silence}`)
      : html("span", {}, rate(table), html("span", { class: "dim" }, " rolls/min")),
    // Never the last thrower, who would seem to be the suspect.
    alerted && html("small", { class: "suspects" }, words.listed(table.alerted_gamblers.map(suspect))),
    html("small", { class: "fault" }, feedVerdict(table)),
    html("small", {}, clockFault(table)));
}

export const tableTiles = (tables, none) =>
  html("div", { class: "listing" }, html("div", { class: "tiles", "data-rows": "" }, tables.map(tableTile)), empty(none));

export const shownOf = (shown, total) => (shown < total ? `${shown} of ${words.number(total)} shown` : null);
