// Ids, times and numbers as people read them.

import { html } from "./dom.js";

// `now` is the daemon's, so a workstation's wrong clock does not age anything.
export const clock = { now: Date.now(), utc: localStorage.getItem("utc") === "true" };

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

// With the date, unless it is that of `beside`.
export const time = (moment, beside = clock.now) =>
  (day(moment) === day(beside) ? "" : `${day(moment)} `) + timeOfDay(moment);

export const period = (start, end) => `${time(start)} – ${time(end, start)}`;

export function duration(ms) {
  const seconds = Math.max(Math.round(ms / 1000), 0);
  if (seconds < 60) return `${seconds} s`;
  if (seconds < 3600) return `${Math.floor(seconds / 60)} min`;
  if (seconds < 172800) return `${Math.floor(seconds / 3600)} h`;
  return `${Math.floor(seconds / 86400)} days`;
}

export const ago = (moment) => `${duration(clock.now - Date.parse(moment))} ago`;

export const number = (value, digits = 0) =>
  value.toLocaleString("en", { minimumFractionDigits: digits, maximumFractionDigits: digits });

export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;

// Spells out what could hide itself or reorder a line, so that one id cannot pass for another.
export const visible = (text) =>
  text.replace(/[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu, (char) => `\\u{${char.codePointAt(0).toString(16)}}`);

export const id = (text) => html("bdi", { class: "id" }, visible(text));

export const address = (path, query) => `${path}?${new URLSearchParams(query)}`;

export const alertAddress = (alert) => address("#/gambler", { id: alert.gambler_id, visit: alert.visit_start });

export const gamblerLink = (name) => html("a", { href: address("#/gambler", { id: name }) }, id(name));

export const tableLink = (name) =>
  name == null ? "unknown" : html("a", { href: address("#/table", { id: name }) }, id(name));

export const listed = (items) => items.map((item, i) => [i ? ", " : null, item]);
