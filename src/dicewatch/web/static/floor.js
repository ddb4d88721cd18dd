// The floor: cases by who has them, and the tables.

import { takeButton } from "./cases.js";
import { classes, html } from "./dom.js";
import { diceKey, diceStrip, meter } from "./drawings.js";
import { troubles } from "./header.js";
import { transitionChart } from "./model.js";
import * as parts from "./parts.js";
import * as words from "./words.js";

const CARDS = 40;

function ratedThrowers({ throwers }) {
  const rated = throwers.filter((thrower) => thrower.gambler_id !== null).length;
  return rated ? `${rated} rated` : "unrated";
}

// A case's first glance is its strongest live alert, if it has one.
function card(glances, status) {
  const [lead] = glances;
  const { alert, words: said } = lead;
  const untaken = glances.some((glance) => glance.untaken);
  const latest = glances.reduce((a, b) => (b.arrived > a.arrived ? b : a));
  const ofTable = said.subject === "table";
  const look = classes("card", untaken && "untaken", !lead.on_the_floor && "over");
  return html("li", { class: look, "data-key": keyOf(lead) },
    parts.labelled([ofTable ? "Dice or reader" : "Gambler", parts.alertState(lead)],
      html("h3", { class: "large" }, parts.subjectLink(lead)),
      html("span", { class: "dim" }, `raised ${words.time(alert.raised_at)}`, glances.length > 1 && `, ${glances.length} alerts`)),
    parts.labelled(ofTable ? "Throwers" : "Table",
      html("span", { class: "large" }, ofTable ? ratedThrowers(alert) : words.tableLink(lead.table_id)),
      html("span", { class: "dim" }, parts.lastRoll(lead))),
    parts.labelled(lead.evidence_is === "peak" ? "Evidence, peak" : "Evidence now",
      html("span", {},
        html("span", { class: "large evidence" }, words.number(lead.evidence, 1)),
        html("span", { class: "dim" }, ` threshold\u00a0${words.number(alert.threshold, 1)}`)),
      meter(lead.evidence, alert.threshold)),
    parts.labelled("Video to pull", parts.video(alert, 2)),
    html("div", { class: "foot" },
      html("span", {}, html("span", { class: "dim" }, "Suspected: "), said.suspicion),
      diceStrip(lead.dice, alert),
      html("span", { class: "standing" },
        parts.caseState({ ...lead, untaken: untaken && lead.state !== "new" }),
        untaken && takeButton(latest.alert, said.title, status))));
}

// A subject's alerts that are not closed are one case, unless an old case was reopened.
const keyOf = (glance) => `${glance.state === "closed" ? "closed" : "open"} ${glance.alert.gambler_id}`;

function section(id, title, aside, cases, status, none) {
  return html("section", { id, class: "listing" },
    parts.heading(title, aside),
    html("ol", { class: "cards", "data-rows": "" }, cases.slice(0, CARDS).map((glances) => card(glances, status))),
    none);
}

function calm(status) {
  const [title, text] = status.loading.includes("alerts") || !status.kafka_connected || status.unready.length
    ? ["Not known yet", "This instance has not caught up with the floor."]
    : troubles(status).length
      ? ["No alerts known", "The floor may not be watched just now."]
      : ["Nothing waits", status.live_alerts ? "Somebody has taken every alert." : "No alert is live."];
  return html("div", { class: "panel calm empty" }, html("strong", {}, title), text);
}

export function floorPage({ floor, models, status }) {
  const cases = [...Map.groupBy([...floor.live_alerts, ...floor.waiting_alerts], keyOf).values()];
  const groups = Object.groupBy(cases, (glances) => (glances.some((each) => each.untaken) ? "untaken" : glances[0].state));
  const { untaken = [], acknowledged = [], closed = [] } = groups;
  const shown = untaken.slice(0, CARDS).flat().filter((glance) => glance.untaken).length;
  const all = (state, text) => html("a", { href: words.address("#/history", { state }) }, text);
  const unknown = (what) => status.loading.includes(what) && "Not known yet.";
  const tally = [
    parts.shownOf(floor.tables.length, floor.total_tables) ?? words.counted(floor.total_tables, "table"),
    `${words.number(floor.quiet_tables)} quiet`,
  ];
  return html("div", { class: "columns" },
    html("h1", { class: "unseen" }, "The floor"),
    html("div", { class: "stack" },
      section("not-taken", "Not taken",
        shown < status.untaken_alerts ? all("untaken", `all ${words.number(status.untaken_alerts)}`) : "live first, strongest first",
        untaken, status, calm(status)),
      section("in-hand", "In hand", acknowledged.length > CARDS && all("acknowledged", "all"),
        acknowledged, status, parts.empty(unknown("alerts") || "No case is in hand.")),
      section("closed", "Closed, but still live", null, closed, status),
      cases.length > 0 && diceKey()),
    html("div", { class: "stack" },
      html("section", {},
        parts.heading("Tables", tally.join(", ")),
        parts.tableTiles(floor.tables, unknown("tables") || "No table has been heard from.")),
      parts.worthALook(floor, unknown("tables") || "Nobody."),
      models?.history?.length > 0 &&
        parts.panel("Swap rates", html("a", { href: "#/model" }, `model ${status.model_version}`), transitionChart(models))));
}
