// Kept throws: drawn hand by hand, or listed.

import { classes, html } from "./dom.js";
import { die, diceRows } from "./drawings.js";
import * as parts from "./parts.js";
import * as words from "./words.js";

const PAUSE_MS = 300_000;

const within = (toss, { start, end }) => start <= toss.ts && toss.ts <= end;
const inVideo = (toss, alert) => alert.spans.some((span) => span.table_id === toss.table_id && within(toss, span));
const orDash = (value) => (value == null ? "–" : String(value));

// A hand is one thrower's throws at one table, with no long pause.
function hands(throws) {
  const found = [];
  throws.forEach((toss, i) => {
    const last = throws[i - 1];
    const same = last?.table_id === toss.table_id && last.gambler_id === toss.gambler_id;
    if (same && Date.parse(toss.ts) - Date.parse(last.ts) < PAUSE_MS) found.at(-1).push(toss);
    else found.push([toss]);
  });
  return found;
}

function drawnThrow(toss, alert, segments) {
  const deciding = toss.ts === alert?.raised_at;
  const marked = segments.some((segment) => within(toss, segment) && segment.table_ids.includes(toss.table_id));
  const title = [
    `${toss.faces.join(" ")} at ${words.dated(toss.ts)}`,
    `seq ${orDash(toss.seq)}, partition ${orDash(toss.partition)}, offset ${orDash(toss.offset)}`,
    deciding && "raised the alert",
    toss.excused && "counts against no gambler",
  ].filter(Boolean).join("; ");
  const look = classes("throw", alert && inVideo(toss, alert) && "counted", deciding && "deciding", toss.excused && "excused");
  return html("span", { class: look, role: "img", title }, toss.faces.map((face) => die(face, marked && "marked")));
}

function drawn(throws, alert, segments) {
  const hand = (tosses) =>
    html("li", { "data-key": `${tosses[0].ts} ${tosses[0].offset}` },
      html("span", {},
        html("span", { class: "dim" }, words.time(tosses[0].ts)), " ",
        words.tableLink(tosses[0].table_id), " · ", words.gamblerLink(tosses[0].gambler_id)),
      html("span", { class: "rolls" }, tosses.map((toss) => drawnThrow(toss, alert, segments))));
  const sample = (look, mark, text) => html("span", {}, html("span", { class: classes("throw", look) }, die(3, mark), die(4, mark)), text);
  return [
    html("p", { class: "key" },
      alert && [sample("counted", null, "in the video to pull"), sample("counted deciding", null, "raised the alert")],
      segments.length > 0 && sample(null, "marked", "in a segment"),
      throws.some((toss) => toss.excused) && sample("excused", null, "the table was at fault: counts against no gambler")),
    html("ol", { class: "hands" }, hands(throws).map(hand)),
  ];
}

export function throwList(throws, first, alert) {
  const remark = (toss) =>
    [toss.ts === alert?.raised_at && "▲ raised the alert", toss.excused && "excused"].filter(Boolean).join(", ");
  return html("div", { class: "dense" },
    parts.list([`Time (${words.zoneName()})`, "Table", "Thrower", "Faces", "seq", "Partition", "Offset", "Remark"],
      throws.map((toss, i) => [
        `throw ${first + i}`, words.dated(toss.ts), words.id(toss.table_id), words.id(toss.gambler_id ?? "unrated"),
        toss.faces.join(" "), orDash(toss.seq), orDash(toss.partition), orDash(toss.offset), remark(toss),
      ])));
}

// An alert from before throws were kept still has its last rolls.
export function shortfall(found, alert) {
  if (!alert || (found.total > 0 && found.first <= alert.start)) return null;
  return html("div", { class: "shortfall" },
    html("p", {}, found.total ? `Its throws before ${words.time(found.first)} were not kept. ` : "Its throws were not kept. ",
      "The alert itself holds these last rolls, without their times:"),
    diceRows(alert.recent_faces));
}

export const unread = (found) =>
  (!found || found.error) && parts.empty(found ? `${words.sentence(found.error)}.` : "Reading…");

export function throwsPanel(found, { path, query, alert, segments }) {
  if (unread(found)) return parts.panel("Throws", null, unread(found));
  const { throws, skip, limit, total } = found;
  const link = (change, text, key = text) =>
    html("a", { class: "button", "data-key": key, href: words.address(path, { ...query, ...change }) }, text);
  const listed = query.view === "list";
  const extent = total > limit ? `${words.number(skip + 1)} to ${words.number(skip + throws.length)} of ${words.number(total)}` : words.number(total);
  return parts.panel("Throws", total > 0 && `${extent}, oldest first`,
    shortfall(found, alert),
    !total && !alert && parts.empty("None are kept."),
    total > 0 && html("p", { class: "buttons leading" },
      listed ? link({ view: "dice" }, "Show as dice", "view") : link({ view: "list" }, "Show times, seq and offsets", "view"),
      skip > 0 && link({ skip: Math.max(skip - limit, 0) }, "Earlier"),
      skip + limit < total && link({ skip: skip + limit }, "Later")),
    total > 0 && html("div", { "data-key": listed && `list from ${skip}` }, listed ? throwList(throws, skip, alert) : drawn(throws, alert, segments)));
}
