// Asks the daemon for the open page's data once a second, and says so when it cannot.

import { html, show } from "./dom.js";
import { floorPage, searchPage, tablePage } from "./floor.js";
import { gamblerPage } from "./gambler.js";
import { modelPage } from "./model.js";
import { empty } from "./parts.js";
import * as words from "./words.js";

const REFRESH_MS = 1000;
const PATIENCE_MS = 4000;

// Each page, and the parts of the API that it draws. They get the page's query.
const PAGES = {
  "/": { draw: floorPage, needs: ["floor", "models"] },
  "/gambler": { draw: gamblerPage, needs: ["gambler"] },
  "/table": { draw: tablePage, needs: ["table"] },
  "/search": { draw: searchPage, needs: ["search"] },
  "/model": { draw: modelPage, needs: ["models"] },
};

const element = (name) => document.getElementById(name);
const searchBox = element("search").elements.q;
let latestRound = 0;
let timer;
let lastAnswer = null;

function route() {
  const [path, query] = location.hash.slice(1).split("?");
  return { path: Object.hasOwn(PAGES, path) ? path : "/", query: new URLSearchParams(query) };
}

// Null for what the daemon does not hold.
async function ask(name, query) {
  const response = await fetch(`api/${name}?${query}`, { signal: AbortSignal.timeout(PATIENCE_MS) });
  if (response.status === 401) location.reload();
  if (response.status === 400 || response.status === 404) return null;
  if (!response.ok) throw new Error(`HTTP ${response.status}`);
  return response.json();
}

// Each is [a few words, what it means]; the gravest comes first.
function troubles(status) {
  const since = status.kafka_heard
    ? `The daemon last heard from Kafka at ${words.time(status.kafka_heard)}. What you see is from then.`
    : "The daemon has not reached Kafka yet.";
  return [
    !status.kafka_connected && ["No connection to Kafka", since],
    status.problems.length && ["Daemon unhealthy", `Alerts may be late. ${status.problems.join("; ")}`],
    !status.problems.length && status.unready.length && ["Daemon starting", status.unready.join("; ")],
    status.alerts_dropped && ["Too many alerts", "The weakest live alerts are left out here. The alerts topic has them all."],
  ].filter(Boolean);
}

function showState(found, stale, liveAlerts) {
  const banner = ([name, meaning]) => html("p", { class: "banner" }, html("strong", {}, `✕ ${name}`), meaning);
  show(element("banners"), found.map(banner));
  show(element("link"), found.length ? `✕ ${found[0][0]}` : "● Live");
  element("link").className = found.length ? "down" : "up";
  document.body.classList.toggle("stale", stale);
  const lead = found.length ? `${found[0][0]} · ` : liveAlerts ? `▲ ${words.counted(liveAlerts, "alert")} · ` : "";
  document.title = `${lead}dicewatch`;
}

function showAnswers(path, answers) {
  const { status } = answers;
  words.clock.now = lastAnswer = Date.parse(status.now);
  const missing = "The console holds nothing under that id. It keeps recent visits and alerts; the topics keep the rest.";
  show(element("page"), Object.values(answers).includes(null) ? empty(missing) : PAGES[path].draw(answers));
  show(element("count"), status.live_alerts > 0 && html("span", { class: "tag alerted" }, `▲ ${status.live_alerts}`));
  show(element("clock"), `${words.time(status.now)} ${words.zoneName()}`);
  showState(troubles(status), !status.kafka_connected, status.live_alerts);
}

async function refresh() {
  clearTimeout(timer);
  const round = ++latestRound;
  const { path, query } = route();
  const entry = async (name) => [name, await ask(name, query)];
  const entries = await Promise.all(["status", ...PAGES[path].needs].map(entry)).catch(() => null);
  if (round !== latestRound) return;
  timer = setTimeout(refresh, REFRESH_MS);
  if (!entries) {
    const since = lastAnswer ? ` What you see is from ${words.time(lastAnswer)}.` : "";
    return showState([["Connection lost", `The daemon does not answer.${since} Trying again.`]], true);
  }
  try {
    showAnswers(path, Object.fromEntries(entries));
  } catch (error) {
    // A page that froze in silence would pass for a calm floor.
    showState([["Console fault", `This page could not be drawn (${error.message}). Reload it.`]], true);
    throw error;
  }
}

function navigate() {
  const { path, query } = route();
  if (path !== "/search" || document.activeElement !== searchBox) searchBox.value = query.get("q") ?? "";
  for (const link of document.querySelectorAll("nav a")) link.ariaCurrent = link.hash === `#${path}` ? "page" : null;
  scrollTo(0, 0);
  refresh();
}

function search(event) {
  event.preventDefault();
  const target = searchBox.value ? words.address("#/search", { q: searchBox.value }) : "#/";
  // One entry in the history for a search, not one for each letter.
  if (route().path === "/search") location.replace(target);
  else location.hash = target;
}

searchBox.addEventListener("input", search);
element("search").addEventListener("submit", search);
element("clock").addEventListener("click", () => {
  words.switchZone();
  refresh();
});
addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.target === searchBox) return;
  event.preventDefault();
  searchBox.focus();
});
addEventListener("hashchange", navigate);
document.addEventListener("visibilitychange", refresh);
navigate();
