// What stands above every page: whether it can be trusted, and what nobody has taken.

import { classes, html, show } from "./dom.js";
import * as words from "./words.js";

const BEHIND_SECONDS = 10;
const NOTICE_NAMES = {
  data_lost: "Data lost",
  throttled: "Throttled by Kafka",
  settings_differ: "Settings disagree",
  topic_settings: "Topic settings wrong",
  few_replicas: "Too few replicas",
  all_rejected: "Every event rejected",
  all_skipped: "Every event skipped",
  clock: "Clock wrong",
};
// These last for months and stop nothing. As banners they would teach people to ignore banners.
const MILD_NOTICES = ["evidence_not_kept", "few_replicas", "no_topic_ids"];

const element = (name) => document.getElementById(name);
const alarm = { on: localStorage.getItem("sound") === "true", audio: null, latest: undefined };

// Each is [a few words, what it means]; the gravest comes first.
export function troubles(status) {
  const since = status.kafka_heard
    ? `The daemon last heard from Kafka at ${words.time(status.kafka_heard)}. What you see is from then.`
    : "The daemon has not reached Kafka yet.";
  const { rejecting, waiting_seconds: waiting } = status;
  const notices = status.notices.filter(({ kind }) => !MILD_NOTICES.includes(kind) && !(rejecting && kind === "all_rejected"));
  return [
    !status.kafka_connected && ["No connection to Kafka", since],
    rejecting && [NOTICE_NAMES.all_rejected, `${rejecting.text} ${words.visible(rejecting.reason)}`],
    waiting > BEHIND_SECONDS &&
      [`${words.duration(1000 * waiting)} behind`, "The oldest event has waited that long to be watched. Alerts come late."],
    status.problems.length && ["Daemon unhealthy", status.problems.join("; ")],
    ...notices.map(({ kind, text }) => [NOTICE_NAMES[kind] ?? "Notice", text]),
    !status.problems.length && status.unready.length && ["Daemon starting", status.unready.join("; ")],
    status.kafka_connected && status.loading.includes("alerts") && ["Reading alerts", "Not all of them are known yet."],
    status.alerts_dropped && ["Too many alerts", "The weakest live alerts are left off the floor. History has them all."],
  ].filter(Boolean);
}

function remarks(status) {
  return [
    ...status.notices.filter(({ kind }) => MILD_NOTICES.includes(kind)).map(({ text }) => text),
    status.out_of_room && "This instance has dropped its oldest throws or segments for want of room (DICEWATCH_CONSOLE_MEGABYTES).",
  ].filter(Boolean);
}

export function showTroubles(found, stale, calmTitle = "") {
  const banner = ([name, meaning]) => html("p", { class: "banner" }, html("strong", {}, `✕ ${name}`), meaning);
  show(element("banners"), found.map(banner));
  show(element("link"), found.length ? `✕ ${found[0][0]}` : "● Live");
  element("link").className = found.length ? "down" : "up";
  document.body.classList.toggle("stale", stale);
  document.title = `${calmTitle}${found.length ? `${found[0][0]} · ` : ""}dicewatch`;
}

// "New" goes by when an alert reached Kafka and by whether anybody took it, never by a table's clock.
function showUntaken(status, known) {
  const { untaken_alerts: count, newest_untaken: newest } = status;
  const link = (each) =>
    html("a", { href: words.alertAddress(each) }, words.visible(each.words.title), ` at ${words.time(each.arrived)}`);
  const latest = newest[0]?.arrived ?? "";
  if (known && latest > alarm.latest) announce();
  if (known && !(latest < alarm.latest)) alarm.latest = latest;
  element("untaken").className = classes(count > 0 && "waiting");
  show(element("untaken"), count
    ? [html("strong", {}, `▲ ${words.counted(count, "alert")} not taken`), newest.map(link)]
    : known ? "No alert waits to be taken." : "Alerts are not known yet.");
}

function announce() {
  if (!matchMedia("(prefers-reduced-motion)").matches) {
    element("untaken").animate({ opacity: [1, 0.3, 1] }, { duration: 900, iterations: 5 });
  }
  if (alarm.on) chime();
}

function chime() {
  const audio = (alarm.audio ??= new AudioContext());
  audio.resume();
  const [tone, volume] = [new OscillatorNode(audio, { frequency: 880 }), new GainNode(audio, { gain: 0.2 })];
  volume.gain.setTargetAtTime(0, audio.currentTime, 0.25);
  tone.connect(volume).connect(audio.destination);
  tone.start();
  tone.stop(audio.currentTime + 1.5);
}

export function showHeader(status) {
  const { name, role, by } = status.visitor;
  const known = status.kafka_connected && !status.loading.includes("alerts");
  showTroubles(troubles(status), !status.kafka_connected,
    status.untaken_alerts ? `▲ ${words.counted(status.untaken_alerts, "alert")} · ` : "");
  showUntaken(status, known);
  show(element("remarks"), remarks(status).map((text) => html("p", {}, text)));
  show(element("clock"), `${words.time(status.now, status.now)} ${words.zoneName()}`);
  show(element("visitor"), name && words.id(name), role === "viewer" && html("span", { class: "tag" }, "viewer"));
  element("sign-out").hidden = by !== "session";
}

element("sound").ariaPressed = alarm.on;
element("sound").addEventListener("click", () => {
  element("sound").ariaPressed = alarm.on = !alarm.on;
  localStorage.setItem("sound", alarm.on);
  if (alarm.on) chime();
});
