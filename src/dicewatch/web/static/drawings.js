// Dice, meters and charts. Shape, fill and words carry the meaning; colour only repeats it.

import { classes, html, svg } from "./dom.js";
import { dice, number } from "./words.js";

const MOST_PIPS = 6;

export function die(face, mark) {
  const seen = face >= dice.first;
  const pips = seen && dice.first === 1 && dice.faces <= MOST_PIPS;
  return html("span", { class: classes("die", pips && `pips face-${face}`, mark) }, seen ? String(face) : "?");
}

function markOf(roll, marks) {
  if (marks.some((mark) => mark.first_roll <= roll && roll <= mark.last_roll)) return "marked";
  return marks.some((mark) => mark.status === "open" && roll > mark.last_roll) ? "undecided" : null;
}

const range = (from, length) => Array.from({ length }, (_, i) => from + i);

// The newest roll is at the right, and the oldest give way when the strip is narrow.
export function diceStrip({ faces, first_roll: first, marks }, alert) {
  const shown = faces.length ? faces : alert.recent_faces;
  const drawn = shown.map((face, i) => die(face, faces.length > 0 && markOf(first + i, marks)));
  return html("div", { class: "strip", role: "img", "aria-label": `Latest rolls: ${shown.slice(-12).join(" ")}` },
    html("div", {}, drawn.reverse()));
}

export const diceRows = (faces) => html("div", { class: "rolls" }, faces.map((face) => die(face)));

export const diceKey = () =>
  html("p", { class: "key" },
    html("span", {}, die(3), "roll"),
    html("span", {}, die(3, "marked"), "in a segment"),
    html("span", {}, die(3, "undecided"), "segment still open"));

const percent = (share) => `${(100 * share).toFixed(2)}%`;

// The threshold always stands at a third, and no evidence runs off the end.
export function meter(evidence, threshold) {
  const share = evidence / (evidence + 2 * threshold);
  return svg("svg", { class: "meter", "aria-hidden": "true" },
    svg("rect", { class: "track", y: 4, width: "100%", height: 8, rx: 2 }),
    svg("rect", { class: "level", y: 4, width: percent(share), height: 8, rx: 2 }),
    svg("line", { x1: percent(1 / 3), x2: percent(1 / 3), y1: 0, y2: 16 }));
}

// Round values from `low` to `high`, five or so.
export function ticks(low, high, leastStep = 0) {
  const rough = Math.max((high - low) / 5, leastStep);
  const unit = 10 ** Math.floor(Math.log10(rough));
  const step = unit * [1, 2, 5, 10].find((factor) => factor * unit >= rough);
  const first = Math.ceil(low / step);
  return range(first, Math.floor(high / step) - first + 1).map((i) => i * step);
}

// An axis is {low, high, ticks, label}; a line is {points, look}; a level is {y, text}; a dot is {x, y, text}.
export function lineChart({ title, x, y, lines, levels = [], dots = [] }) {
  const across = (value) => (value - x.low) / (x.high - x.low);
  const down = (value) => 1 - (Math.max(value, y.low) - y.low) / (y.high - y.low);
  const rule = (value, look) =>
    svg("line", { class: look, x2: "100%", y1: percent(down(value)), y2: percent(down(value)) });
  const path = (points) => points.map(([a, b]) => `${across(a).toFixed(4)},${down(b).toFixed(4)}`).join(" ");
  const drawing = svg("svg", { role: "img", "aria-label": title },
    y.ticks.map((value) => [
      rule(value, "grid"),
      svg("text", { class: "y", dx: -8, y: percent(down(value)) }, y.label(value)),
    ]),
    x.ticks.map((value) =>
      svg("text", { class: "x", x: percent(across(value)), y: "100%", dy: 18 }, x.label(value))),
    levels.map((level) => [
      rule(level.y, "level"),
      svg("text", { class: "note", x: "100%", dy: 16, y: percent(down(level.y)) }, level.text),
    ]),
    svg("svg", { viewBox: "0 0 1 1", preserveAspectRatio: "none" },
      lines.map((line) => svg("polyline", { class: line.look, points: path(line.points) }))),
    dots.map((dot) =>
      svg("circle", { cx: percent(across(dot.x)), cy: percent(down(dot.y)), r: 5 }, svg("title", {}, dot.text))));
  return html("div", { class: "chart" }, drawing);
}

// A bar for each count, and a tick where fair dice would end it.
export function countChart(title, labels, seen, expected, stressed = () => false) {
  const most = Math.max(...seen, ...expected, 1);
  const row = (count, i) =>
    html("tr", {},
      html("th", { scope: "row" }, labels[i]),
      html("td", { class: "wide" },
        svg("svg", { class: "meter tall", "aria-hidden": "true" },
          svg("rect", { class: classes("count", stressed(i) && "suspect"), y: 4, width: percent(count / most), height: 14, rx: 2 }),
          svg("line", { x1: percent(expected[i] / most), x2: percent(expected[i] / most), y1: 0, y2: 22 }))),
      html("td", { class: "figure" }, number(count)),
      html("td", { class: "figure dim" }, number(expected[i], 1)));
  const heads = [html("th", { colspan: 2 }, title), ["Seen", "Expected"].map((text) => html("th", { class: "figure" }, text))];
  return html("table", { class: "faces" }, html("thead", {}, html("tr", {}, heads)), html("tbody", {}, seen.map(row)));
}

export const faceChart = (seen, expected, suspected = []) =>
  countChart("Face", seen.map((_, i) => die(dice.first + i)), seen, expected, (i) => suspected.includes(dice.first + i));
