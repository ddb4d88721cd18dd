// One gambler, and the parts of a visit that an alert's page shares.

import { html } from "./dom.js";
import { faceChart, lineChart, ticks } from "./drawings.js";
import * as parts from "./parts.js";
import { throwsPanel } from "./throws.js";
import * as words from "./words.js";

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

export const evidencePanel = (visit, alert) => parts.panel("Evidence over the visit", null, evidenceChart(visit, alert));

function segmentList(segments) {
  return parts.list(["Rolls", "State", "Tables", "From – to", "Log likelihood ratio"],
    segments.toReversed().map((segment) => {
      const open = segment.status === "open";
      return [
        `segment ${segment.id}`,
        `${words.number(segment.first_roll)} – ${open ? "open" : words.number(segment.last_roll)}`,
        words.id(segment.state),
        words.listed(segment.table_ids.map(words.tableLink)),
        open ? `${words.time(segment.start)} –` : words.period(segment.start, segment.end),
        !open && words.number(segment.log_likelihood_ratio, 1),
      ];
    }));
}

export const segmentsPanel = (segments, alert) =>
  parts.panel("Segments", "runs of this visit that look like the model's loaded die",
    segments.length
      ? [segmentList(segments), html("p", { class: "key" }, "Fair dice yield some too.")]
      : parts.empty("None. A segment marks only the loaded die of the model, which by default favours six. ",
          "The evidence weighs many other dice and pairs as well", alert ? ", so this alert needs no segment." : "."));

function facts(name, visit, live) {
  const latest = visit?.latest;
  return html("div", { class: "panel facts" },
    parts.labelled(["Gambler", live && parts.alertTag("Live alert")],
      html("h1", { class: "large" }, words.id(name)),
      html("span", { class: "dim" }, live ? html("a", { href: words.alertAddress(live.alert) }, "Open the alert and its case") : "no live alert")),
    latest && parts.fact("Last at", words.tableLink(latest.table_id), `rolled ${words.ago(latest.time)}`),
    visit && parts.fact("Visit began", words.time(visit.start), latest && words.counted(latest.rolls, "roll")),
    (live || latest) && parts.fact(live?.evidence_is === "peak" ? "Evidence, peak" : "Evidence now",
      words.number((live ?? latest).evidence, 1), `threshold ${words.number((live?.alert ?? latest).threshold, 1)}`));
}

export function gamblerPage({ gambler, throws, query }) {
  const { visit } = gambler;
  const items = parts.itemsOf(gambler);
  const ofVisit = items.find((item) => item.alert.visit_start === visit?.start);
  return html("div", { class: "stack" },
    facts(gambler.gambler_id, visit, ofVisit?.on_the_floor ? ofVisit : null),
    items.length > 0 && parts.panel("Alerts", null, parts.alertList(items)),
    visit?.latest && html("div", { class: "columns" },
      evidencePanel(visit, ofVisit?.alert),
      parts.panel("Faces", "the whole visit",
        faceChart(visit.latest.face_counts, visit.latest.expected_counts),
        html("p", { class: "key" }, "The tick is where fair dice would end the bar."))),
    throwsPanel(throws, { path: "#/gambler", query, segments: visit?.segments ?? [] }),
    visit && segmentsPanel(visit.segments, ofVisit));
}
