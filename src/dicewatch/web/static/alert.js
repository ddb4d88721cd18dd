// One alert: to work on, and as a sheet to print.

import { casePanel } from "./cases.js";
import { html } from "./dom.js";
import { faceChart } from "./drawings.js";
import { evidencePanel, segmentsPanel } from "./gambler.js";
import * as parts from "./parts.js";
import * as server from "./server.js";
import { shortfall, throwList, throwsPanel, unread } from "./throws.js";
import * as words from "./words.js";

function facts(item) {
  const { alert, words: said } = item;
  const link = said.subject === "table" ? words.tableLink : words.gamblerLink;
  return html("div", { class: "panel facts" },
    parts.labelled([said.subject === "table" ? "Dice or reader at table" : "Gambler", parts.alertState(item)],
      html("h1", { class: "large" }, link(said.name)),
      html("span", { class: "dim" }, said.state !== "live" && words.visible(said.state_note))),
    parts.fact("Last at", words.tableLink(item.table_id), parts.lastRoll(item)),
    parts.fact("Alert raised", words.time(alert.raised_at), words.zoneName()),
    parts.labelled(item.evidence_is === "peak" ? "Evidence, peak" : "Evidence now",
      html("span", { class: "large evidence" }, words.number(item.evidence, 1)),
      html("span", { class: "dim" }, `threshold ${words.number(alert.threshold, 1)}`)));
}

function findings({ alert, words: said }, ...more) {
  const thrower = (each) => [words.gamblerLink(each.gambler_id), ` (${words.counted(each.rolls, "roll")})`];
  return parts.panel("Suspected", said.suspicion,
    alert.withdrawn && html("p", { class: "withdrawn" },
      "Withdrawn: ", html("a", { href: words.alertAddress({ id: alert.withdrawn }) }, "the table's alert"), " explains these rolls."),
    html("p", { class: "summary" }, words.visible(alert.summary)),
    alert.throwers.length > 0 && html("p", { class: "summary" },
      html("span", { class: "dim" }, "Thrown by, most telling first: "), words.listed(alert.throwers.map(thrower)),
      html("span", { class: "dim" }, ". To be listed here accuses nobody.")),
    more);
}

const videoPanel = (alert) => parts.panel("Video to pull", `${words.zoneName()}, latest first`, parts.video(alert));

const facesPanel = (alert) =>
  parts.panel("Faces", words.period(alert.start, alert.end),
    faceChart(alert.face_counts, alert.expected_counts, alert.suspected.faces),
    html("p", { class: "key" }, "The tick is where fair dice would end the bar.",
      !alert.suspected.faces.length && " This bias is in whole throws, so single faces may look even."));

export function alertPage({ alert: item, throws, status, query }) {
  const { alert, visit } = item;
  const download = (format, text) =>
    html("a", { class: "button", href: server.url("evidence", { alert: alert.id, format }), download: "" }, text);
  const others = parts.itemsOf(item.others);
  return html("div", { class: "stack" },
    facts(item),
    html("div", { class: "columns case-first" },
      html("div", { class: "stack" },
        findings(item, html("p", { class: "buttons" },
          html("a", { class: "button", href: words.address("#/sheet", { id: alert.id }) }, "Sheet to print"),
          download("csv", "Download CSV"), download("json", "JSON"), download("txt", "Text"))),
        throwsPanel(throws, { path: "#/alert", query, alert, segments: visit.segments }),
        item.words.subject === "gambler" && segmentsPanel(visit.segments, alert)),
      html("div", { class: "stack" },
        casePanel(item, status), videoPanel(alert), facesPanel(alert), visit.latest && evidencePanel(visit, alert))),
    others.length > 0 && parts.panel("Other alerts of this subject", null, parts.alertList(others)));
}

function sheetThrows(found, alert) {
  if (unread(found)) return parts.panel("Throws", null, unread(found));
  const own = found.throws.filter((toss) => toss.ts >= alert.start && (alert.status !== "ended" || toss.ts <= alert.end));
  return parts.panel("Throws", `${words.number(own.length)} from the alert's period; the CSV has all ${words.number(found.total)}`,
    shortfall(found, alert), throwList(own, 0, alert));
}

export function sheetPage({ alert: item, throws, status }) {
  const { alert } = item;
  return html("div", { class: "stack sheet" },
    html("p", { class: "buttons" }, parts.printButton(), html("a", { class: "button", href: words.alertAddress(alert) }, "Back to the alert")),
    html("p", { class: "dim" },
      `Alert ${alert.id}, revision ${alert.revision}, as of ${words.dated(status.now)} ${words.zoneName()}. `,
      "To check it, run “dicewatch scan” on its CSV."),
    facts(item),
    findings(item),
    html("div", { class: "halves" }, videoPanel(alert), facesPanel(alert)),
    casePanel(item),
    sheetThrows(throws, alert));
}
