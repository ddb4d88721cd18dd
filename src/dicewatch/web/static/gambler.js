// One gambler's visit.

import { html } from "./dom.js";
import { diceGrid, diceKey, diceStrip, faceChart, lineChart, ticks } from "./drawings.js";
import * as parts from "./parts.js";
import * as words from "./words.js";

function facts(name, visit, alert) {
  const { latest } = visit;
  const fact = (label, value, note) =>
    parts.labelled(label, html("span", { class: "large" }, value), html("span", { class: "dim" }, note));
  const standing = !alert ? "no alert in this visit" : alert.status === "ended" ? "alert ended: the visit is over" : null;
  return html("div", { class: "panel facts" },
    parts.labelled(["Gambler", !standing && parts.alertTag("Live alert")],
      html("h1", { class: "large" }, words.id(name)),
      html("span", { class: "dim" }, standing)),
    latest && fact("Table", words.tableLink(latest.table_id), `rolled ${words.ago(visit.heard)}`),
    fact("Visit began", words.time(visit.start), latest && words.counted(latest.rolls, "roll")),
    alert && fact("Alert raised", words.time(alert.raised_at), `on roll ${words.number(alert.raised_at_roll)}`),
    alert && fact("Evidence reported", words.number(alert.evidence, 1), `threshold ${words.number(alert.threshold, 1)}`));
}

function findings(alert) {
  const download = (format, text) =>
    html("a", { class: "button", href: words.address("api/evidence", { alert: alert.id, format }), download: "" }, text);
  return html("div", { class: "columns" },
    parts.panel("Suspected", parts.suspicion(alert),
      html("p", { class: "summary" }, words.visible(alert.summary)),
      html("p", { class: "buttons" }, download("txt", "Download the evidence"), download("json", "As JSON"))),
    parts.panel("Video to pull", `${words.zoneName()}, latest first`, parts.video(alert)));
}

function evidenceChart({ latest, evidence_curve: points }, alert) {
  const raised = alert ? [{ x: alert.raised_at_roll + 1, y: alert.threshold, text: "the alert was raised" }] : [];
  // The curve is sampled, and would otherwise cut the corner at the deciding roll. A last point twice draws a lone one.
  const curve = [...points, points.at(-1), ...raised.map((dot) => [dot.x, dot.y])].sort((a, b) => a[0] - b[0]);
  const low = Math.min(curve[0][0], latest.rolls - 10);
  const x = { low: Math.max(low, 0), high: Math.max(curve.at(-1)[0], 10), label: (rolls) => words.number(rolls) };
  const y = { low: 0, high: 1.15 * Math.max(latest.threshold, ...points.map((point) => point[1])), label: String };
  return [
    lineChart({
      title: "Evidence against the number of rolls",
      x: { ...x, ticks: ticks(x.low, x.high, 1) },
      y: { ...y, ticks: ticks(y.low, y.high, 1) },
      lines: [{ points: curve, look: "line-0" }],
      levels: [{ y: latest.threshold, text: `threshold ${words.number(latest.threshold, 1)}` }],
      dots: raised,
    }),
    html("p", { class: "key" }, alert
      ? "By rolls in this visit. The dot is the roll that raised the alert."
      : "By rolls in this visit. Fair dice also gather evidence: below the threshold it is no ground for suspicion."),
  ];
}

function segmentList(segments) {
  return parts.list(["Rolls", "State", "Tables", "From – to", "Log likelihood ratio"],
    segments.toReversed().map((segment) => {
      const open = segment.status === "open";
      return [
        `${words.number(segment.first_roll)} – ${open ? "open" : words.number(segment.last_roll)}`,
        words.id(segment.state),
        words.listed(segment.table_ids.map(words.tableLink)),
        open ? `${words.time(segment.start)} –` : words.period(segment.start, segment.end),
        !open && words.number(segment.log_likelihood_ratio, 1),
      ];
    }));
}

function rolls({ latest, dice }, alert) {
  if (!latest) return alert && parts.panel("Rolls", "the last ones, from the alert", diceStrip(dice, alert));
  const extent = dice.first_roll ? `the last ${words.number(dice.faces.length)}, oldest first` : "oldest first";
  return parts.panel("Rolls", extent, diceGrid(dice, latest.face_counts.length, alert?.raised_at_roll), diceKey(!!alert));
}

export function gamblerPage({ gambler }) {
  const { visit, alerts } = gambler;
  const alert = alerts.find((each) => each.visit_start === visit.start);
  const others = alerts.filter((each) => each !== alert);
  const counts = alert ?? visit.latest;
  return html("div", { class: "stack" },
    facts(gambler.gambler_id, visit, alert),
    alert && findings(alert),
    html("div", { class: "columns" },
      parts.panel("Evidence", visit.latest && `now ${words.number(visit.latest.evidence, 1)}`,
        visit.latest ? evidenceChart(visit, alert) : parts.empty("The console no longer holds this visit's curve.")),
      counts &&
        parts.panel("Faces", alert ? words.period(alert.start, alert.end) : "the whole visit",
          faceChart(counts.face_counts, counts.expected_counts, alert?.suspected.faces),
          html("p", { class: "key" }, "The tick is where fair dice would end the bar."))),
    rolls(visit, alert),
    visit.segments.length > 0 &&
      parts.panel("Segments", "runs that look loaded; fair dice yield some too", segmentList(visit.segments)),
    others.length > 0 && parts.panel("Alerts in other visits", null, parts.alertList(others)));
}
