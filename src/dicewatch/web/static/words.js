// Ids, times and numbers as people read them.

import { html } from "./dom.js";

// `now` is the daemon's, so a workstation's wrong clock does not age anything.
export const clock = { now: Date.now(), utc: localStorage.getItem("utc") === "true", onPaper: false };

// The number on a die's first face, and how many it has.
export const dice = { first: 1, faces: 6 };

export function learn(status) {
  clock.now = Date.parse(status.now);
  Object.assign(dice, { first: status.first_face, faces: status.faces });
}

export function switchZone() {
  clock.utc = !clock.utc;
  localStorage.setItem("utc", clock.utc);
}

const formats = new Map();

function format(moment, locale, options) {
  const key = JSON.stringify([clock.utc, locale, options]);
  if (!formats.has(key)) {
    formats.set(key, new Intl.DateTimeFormat(locale, { timeZone: clock.utc ? "UTC" : undefined, ...options }));
  }
  return formats.get(key).format(new Date(moment));
}

const day = (moment) => format(moment, "en-GB", { dateStyle: "medium" });
const timeOfDay = (moment) => format(moment, "en-GB", { timeStyle: "medium" });

export const zoneName = () => format(clock.now, "en-US", { timeZoneName: "short" }).split(", ")[1];

// With the date, unless it is that of `beside`. Paper is read on other days.
export const time = (moment, beside = clock.onPaper ? null : clock.now) =>
  (beside && day(moment) === day(beside) ? "" : `${day(moment)} `) + timeOfDay(moment);

export const dated = (moment) => `${day(moment)} ${timeOfDay(moment)}`;

// To and from the value of an <input type="datetime-local">.
export const toInput = (moment) =>
  moment && !Number.isNaN(Date.parse(moment))
    ? format(moment, "sv-SE", { dateStyle: "short", timeStyle: "short" }).replace(" ", "T")
    : null;
export const fromInput = (text) => new Date(clock.utc ? `${text}Z` : text).toISOString();

export const period = (start, end) => `${time(start)} – ${time(end, start)}`;

export function duration(ms) {
  const seconds = Math.max(Math.round(ms / 1000), 0);
  if (seconds < 60) return `${seconds} s`;
  if (seconds < 3600) return `${Math.floor(seconds / 60)} min`;
  if (seconds < 172800) return `${Math.floor(seconds / 3600)} h`;
  return `${Math.floor(seconds / 86400)} days`;
}

export const ago = (moment) => `${duration(clock.now - Date.parse(moment))} ago`;

export const sentence = (text) => text[0].toUpperCase() + text.slice(1);

export const number = (value, digits = 0) =>
  value.toLocaleString("en", { minimumFractionDigits: digits, maximumFractionDigits: digits });

export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;

// Spells out what could hide itself or reorder a line, so that one id cannot pass for another.
export const visible = (text) =>
  text.replace(/[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu, (char) => `\\u{${char.codePointAt(0).toString(16)}}`);

export const id = (text) => html("bdi", { class: "id" }, visible(text));

export const address = (path, query) => `${path}?${new URLSearchParams(query)}`;

export const alertAddress = (alert) => address("#/alert", { id: alert.id });

export const tableAddress = (name) => address("#/table", { id: name });

const gamblerAddress = (name) => address("#/gambler", { id: name });

const TABLE_PREFIX = "table:";
export const tableOf = (subject) => (subject.startsWith(TABLE_PREFIX) ? subject.slice(TABLE_PREFIX.length) : null);

export const tableLink = (name) => (name == null ? "unknown" : html("a", { href: tableAddress(name) }, id(name)));

export const gamblerLink = (name) =>
  !name || tableOf(name) !== null ? "unrated" : html("a", { href: gamblerAddress(name) }, id(name));

// Where Enter in the search box leads: to the id as typed, or else to the first result.
export function bestMatch(found, typed) {
  const results = [
    ...found.alerts.map((alert) => [alert.id, alertAddress(alert)]),
    ...[...found.tables.map((table) => table.table_id), ...found.silent_tables].map((name) => [name, tableAddress(name)]),
    ...found.gamblers.map(({ gambler_id: name }) => [name, gamblerAddress(name)]),
  ];
  const exact = results.find(([name]) => name === typed.trim());
  return (exact ?? results.find(([name]) => name.toLowerCase() === typed.trim().toLowerCase()) ?? results[0])?.[1];
}

export const listed = (items) => items.map((item, i) => [i ? ", " : null, item]);
