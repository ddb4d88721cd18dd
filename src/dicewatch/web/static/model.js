// The transition estimates over time.

import { html, svg } from "./dom.js";
import { lineChart, ticks } from "./drawings.js";
import * as parts from "./parts.js";
import * as words from "./words.js";

const LINE_LOOKS = 6;
const LISTED_VERSIONS = 50;

// The likeliest changes of state: as many as there are ways to draw a line.
function swaps({ states, history }) {
  const { transition } = history.at(-1);
  const pairs = states.flatMap((_, from) => states.map((_, to) => ({ from, to }))).filter(({ from, to }) => from !== to);
  const likeliest = pairs.toSorted((a, b) => transition[b.from][b.to] - transition[a.from][a.to]).slice(0, LINE_LOOKS);
  return pairs.filter((pair) => likeliest.includes(pair)).map(({ from, to }, i) => ({
    name: () => [words.id(states[from]), " → ", words.id(states[to])],
    label: words.visible(`${states[from]} → ${states[to]}`),
    look: `line-${i}`,
    of: (model) => model.transition[from][to],
  }));
}

export function transitionChart(models) {
  const { history } = models;
  const times = history.map((model) => Date.parse(model.created));
  const x = { low: Math.min(...times), high: Math.max(words.clock.now, ...times) + 1000, label: (ms) => words.time(ms) };
  const series = swaps(models);
  const high = 1.3 * Math.max(0.001, ...series.flatMap((swap) => history.map(swap.of)));
  // A model holds until the next one.
  const steps = (swap) => history.flatMap((model, i) => [[times[i], swap.of(model)], [times[i + 1] ?? x.high, swap.of(model)]]);
  const sample = (swap) => svg("svg", { class: "sample" }, svg("polyline", { class: swap.look, points: "0,5 28,5" }));
  return [
    lineChart({
      title: "Transition estimates over time",
      x: { ...x, ticks: [0.15, 0.85].map((share) => x.low + share * (x.high - x.low)) },
      y: { low: 0, high, ticks: ticks(0, high), label: (value) => `${+(100 * value).toFixed(2)}%` },
      lines: series.map((swap) => ({ points: steps(swap), look: swap.look })),
    }),
    html("p", { class: "key" }, series.map((swap) =>
      html("span", {}, sample(swap), html("span", {}, swap.name(), ` ${words.number(100 * swap.of(history.at(-1)), 1)}%`)))),
  ];
}

export function modelPage({ models }) {
  if (!models.history.length) return parts.absence("Model", "None is known yet.");
  const series = swaps(models);
  const row = (model) => [
    `${model.version} ${model.created}`, String(model.version), words.time(model.created), model.status,
    ...series.map((swap) => words.number(swap.of(model), 4)),
  ];
  return html("div", { class: "stack" },
    html("h1", {}, "Model"),
    parts.panel("Swap rates", "the chance of a change of die between two rolls",
      transitionChart(models),
      html("p", { class: "dim" },
        "The estimates move only while the floor shows that somebody swaps dice, so a flat line is normal. ",
        "They shape segments. Alerts do not depend on them.")),
    parts.panel("Versions", parts.shownOf(LISTED_VERSIONS, models.history.length),
      parts.list(["Version", "Since", "Origin", ...series.map((swap) => swap.label)],
        models.history.slice(-LISTED_VERSIONS).reverse().map(row))));
}
