// Finds the page for the address, and keeps it fresh.

import { alertPage, sheetPage } from "./alert.js";
import { listenForActions } from "./cases.js";
import { show } from "./dom.js";
import { floorPage } from "./floor.js";
import { gamblerPage } from "./gambler.js";
import { handoverPage } from "./handover.js";
import { showHeader, showTroubles } from "./header.js";
import { historyPage, searchPage } from "./history.js";
import { modelPage } from "./model.js";
import { absence } from "./parts.js";
import * as server from "./server.js";
import * as steady from "./steady.js";
import { tablePage } from "./table.js";
import * as words from "./words.js";

const REFRESH_MS = 1000;
const LONGEST_REST_MS = 30_000;

// Each page, and what it asks of the API: [parameters, seconds between questions]. The first is a must.
const PAGES = {
  "/": [floorPage, () => ({ floor: [{}, 1], models: [{}, 10] })],
  "/alert": [alertPage, ({ id, skip }) => ({ alert: [{ id }, 1], throws: [{ alert: id, skip }, 5] })],
  "/sheet": [sheetPage, ({ id }) => ({ alert: [{ id }, 1], throws: [{ alert: id, limit: 5000 }, 30] })],
  "/gambler": [gamblerPage, ({ id, visit, skip }) => ({ gambler: [{ id, visit }, 1], throws: [{ gambler: id, skip }, 5] })],
  "/table": [tablePage, ({ id, from, to }) => ({ table: [{ id }, 1], fairness: [{ table: id, from, to }, 60] })],
  "/history": [historyPage, (query) => ({ alerts: [{ limit: 100, ...query }, 3] })],
  "/handover": [handoverPage, ({ from }) => ({ handover: [{ from }, 5] })],
  "/search": [searchPage, ({ q }) => ({ search: [{ q }, 5] })],
  "/model": [modelPage, () => ({ models: [{}, 2] })],
};

const element = (name) => document.getElementById(name);
const searchBox = element("search").elements.q;
let status = null;
let connected = true;
// The page that is open: {path, query, questions, place, drawn}. A question is {url, seconds, due, answer}.
let view = {};

function showLoss() {
  const since = status ? ` What you see is from ${words.time(status.now)}.` : "";
  showTroubles([["Connection lost", `The daemon does not answer.${since} Trying again.`]], true);
  if (!view.drawn) show(element("page"), absence("Not known", "This page cannot be shown until the daemon answers."));
}

function content(answers) {
  const [needed] = Object.values(answers);
  if (!needed.error) return PAGES[view.path][0]({ ...answers, status, query: view.query });
  if (needed.refusal === 503 || (needed.refusal === 404 && status.loading.length)) {
    return absence("Not known yet", "This instance is still reading from Kafka.");
  }
  return absence(needed.refusal === 404 ? "Not found" : "Not shown", `${words.sentence(needed.error)}.`);
}

function draw() {
  if (!connected) return showLoss();
  if (!status) return;
  const answers = Object.fromEntries(Object.entries(view.questions).map(([name, { answer }]) => [name, answer]));
  try {
    if (!Object.values(answers)[0]) return showHeader(status);
    element("held").hidden = !steady.draw(content(answers), () => showHeader(status));
  } catch (error) {
    // A page that froze in silence would pass for a calm floor.
    showTroubles([["Console fault", `This page could not be drawn (${error.message}). Reload it.`]], true);
    throw error;
  }
  view.drawn = true;
  if (view.place && Object.values(answers).every(Boolean)) {
    steady.returnTo(view.place);
    view.place = null;
  }
}

async function put(question) {
  const round = (question.round = Symbol());
  const began = performance.now();
  question.due = Infinity;
  const answer = await server.ask(question.url).catch(() => null);
  if (question.round !== round) return true;
  const settled = answer && answer.refusal !== 503 && !status?.loading.length;
  // What is dear to answer, such as a month of a table's throws, is asked less often.
  const rest = question.seconds > 1 ? Math.min(20 * (performance.now() - began), LONGEST_REST_MS) : 0;
  question.due = performance.now() + (settled ? Math.max(1000 * question.seconds - REFRESH_MS / 2, rest) : 0);
  // An instance that is still reading must not take away a page, and with it a note half written.
  if (answer && !(answer.refusal === 503 && question.answer && !question.answer.error)) question.answer = answer;
  return Boolean(answer);
}

// The status comes first, so that what is drawn is never older than the word that it is complete.
async function refresh(everything = false) {
  const news = await server.ask(server.url("status"), true).catch(() => null);
  const [needed, ...others] = Object.values(view.questions);
  const isDue = (question) => everything || question.due <= performance.now() || status?.loading.length > 0;
  connected = Boolean(news && !news.error);
  if (!connected) return draw();
  for (const question of others.filter((each) => each.due < Infinity && isDue(each))) put(question).then(draw);
  if (isDue(needed) && !(await put(needed))) connected = false;
  status = news;
  words.learn(status);
  draw();
}

async function keepFresh() {
  try {
    await refresh();
  } finally {
    setTimeout(keepFresh, REFRESH_MS);
  }
}

function open() {
  const [given, search] = location.hash.slice(1).split("?");
  const path = Object.hasOwn(PAGES, given) ? given : "/";
  const query = Object.fromEntries(new URLSearchParams(search));
  const stays = path === view.path && "id" in query && query.id === view.query.id && query.visit === view.query.visit;
  const question = ([name, [parameters, seconds]]) => {
    const url = server.url(name, parameters);
    const before = stays ? view.questions[name] : {};
    return [name, before.url === url ? before : { url, seconds, due: 0, answer: before.answer }];
  };
  const questions = Object.fromEntries(Object.entries(PAGES[path][1](query)).map(question));
  const typing = document.activeElement === searchBox && path === "/search";
  view = { path, query, questions, place: stays ? null : history.state, drawn: stays };
  if (!typing) searchBox.value = query.q ?? "";
  for (const link of document.querySelectorAll("nav a")) link.ariaCurrent = link.hash === `#${path}` ? "page" : null;
  words.clock.onPaper = path === "/sheet";
  steady.letGo();
  if (stays) return;
  // At once, or the last page would stand under the new address.
  element("page").replaceChildren();
  scrollTo(0, 0);
  if (status && !typing) element("page").focus({ preventScroll: true });
}

function search() {
  const target = searchBox.value ? words.address("#/search", { q: searchBox.value }) : "#/";
  // One entry in the history for a search, not one for each letter.
  if (view.path === "/search") location.replace(target);
  else location.hash = target;
}

async function openBestMatch(event) {
  event.preventDefault();
  const typed = searchBox.value;
  const found = typed.trim() && (await server.ask(server.url("search", { q: typed })).catch(() => null));
  const target = found && !found.error && typed === searchBox.value && words.bestMatch(found, typed);
  if (target) location.hash = target;
}

// A form of filters becomes the address. Its times are in the zone that the console shows.
function filter(event) {
  const form = event.target;
  if (!form.dataset.leadsTo) return;
  event.preventDefault();
  const value = ([name, text]) => [name, form.elements[name].type === "datetime-local" ? words.fromInput(text) : text];
  location.hash = words.address(form.dataset.leadsTo, [...new FormData(form)].filter(([, text]) => text).map(value));
}

searchBox.addEventListener("input", search);
element("search").addEventListener("submit", openBestMatch);
element("page").addEventListener("submit", filter);
element("page").addEventListener("click", (event) => event.target.closest("[data-prints]") && print());
element("skip").addEventListener("click", () => element("page").focus());
element("clock").addEventListener("click", () => {
  words.switchZone();
  for (const form of document.querySelectorAll("[data-leads-to]")) form.reset();
  draw();
});
element("sign-out").addEventListener("click", async () => {
  if (await server.signOut().catch(() => false)) location.reload();
  else alert("You are still signed in: the daemon could not record the sign-out. Try again.");
});
addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.target.matches("input, textarea, select")) return;
  event.preventDefault();
  steady.notePlace();
  searchBox.focus();
});
addEventListener("click", (event) => event.target.closest("a") && steady.notePlace(event.target));
addEventListener("scrollend", () => view.drawn && !view.place && steady.notePlace());
addEventListener("hashchange", () => {
  open();
  refresh();
});
document.addEventListener("visibilitychange", () => refresh());
listenForActions(element("page"), () => {
  steady.letGo();
  return refresh(true);
});
open();
keepFresh();
