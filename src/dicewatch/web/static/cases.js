// A case's record, and the buttons that add to it.

import { html } from "./dom.js";
import * as parts from "./parts.js";
import * as server from "./server.js";
import * as words from "./words.js";

const DEEDS = { acknowledge: "took the case", note: "noted", close: "closed it", reopen: "reopened it" };

// What became of the last action: {alert, busy, error}.
let attempt = {};

const mayAct = (status) => status.visitor.role === "operator";
const errorOf = (alert) => attempt.alert === alert.id && attempt.error && `Not done: ${attempt.error}.`;

export const takeButton = (alert, title, status) =>
  mayAct(status) &&
  html("form", { "data-key": alert.id, "data-alert": alert.id, "data-latest": alert.id },
    html("span", { class: "fault", role: "alert" }, errorOf(alert)),
    html("button", { class: "button main", value: "acknowledge", "aria-label": `Acknowledge ${words.visible(title)}` }, "Acknowledge"));

export function record(actions) {
  const entry = (action) =>
    html("li", { "data-key": action.id },
      html("span", { class: "dim" }, words.time(action.time)), " ",
      html("strong", {}, words.id(action.user)), ` ${DEEDS[action.action]}`,
      action.outcome && `: ${parts.OUTCOMES[action.outcome].toLowerCase()}`,
      action.note && html("p", { class: "note" }, action.note.split(/\r?\n/).map(words.visible).join("\n")));
  return html("ol", { class: "record" }, actions.map(entry));
}

function actionForm(alert, found, status) {
  const button = (value, text, look = "button") => html("button", { class: look, value, "data-key": value }, text);
  const closed = found.state === "closed";
  const waits = found.state === "new" || found.unacknowledged.length > 0;
  const outcomes = Object.entries(parts.OUTCOMES).map(([value, text]) => html("option", { value }, text));
  return html("form", { class: "acting", "data-alert": alert.id, "data-latest": found.alerts.at(-1) },
    status.visitor.by === "loopback" &&
      parts.field("Your name", html("input", { name: "user", maxlength: 128, value: localStorage.getItem("user") })),
    parts.field("Note", html("textarea", { name: "note", rows: 2, maxlength: 4000 })),
    html("div", { class: "buttons" },
      !closed && waits && button("acknowledge", "Acknowledge", "button main"),
      !closed && !waits && found.taken_by !== (status.visitor.name ?? localStorage.getItem("user")) && button("acknowledge", "Take over"),
      button("note", "Add note"),
      closed && button("reopen", "Reopen")),
    !closed && html("div", { class: "buttons" },
      html("select", { name: "outcome", "aria-label": "Outcome" }, html("option", { value: "" }, "Outcome…"), outcomes),
      button("close", "Close the case")),
    html("p", { class: "fault", role: "alert" }, errorOf(alert)));
}

// Without a status it only reads.
export function casePanel({ alert, case: found }, status) {
  return parts.panel("Case", parts.caseState({ ...found, untaken: found.unacknowledged.length > 0 && !alert.withdrawn }),
    found.alerts.length > 1 && html("p", { class: "dim" }, `It holds ${found.alerts.length} alerts of this subject.`),
    record(found.actions),
    !found.actions.length && html("p", { class: "dim" }, "Nobody has acted on it."),
    status && (mayAct(status) ? actionForm(alert, found, status) : html("p", { class: "dim" }, "Viewers may only read.")));
}

export function listenForActions(page, redraw) {
  // The second click of two would fall on the card that has moved up.
  page.addEventListener("click", (event) => event.detail > 1 && event.target.closest("[data-alert] button") && event.preventDefault());
  // Enter in the name would press the first button.
  page.addEventListener("keydown", (event) => event.key === "Enter" && event.target.name === "user" && event.preventDefault());
  page.addEventListener("submit", async (event) => {
    const form = event.target;
    const { alert, latest } = form.dataset;
    if (!alert) return;
    event.preventDefault();
    if (attempt.busy) return;
    const { user = localStorage.getItem("user"), note, outcome } = Object.fromEntries(new FormData(form));
    const action = event.submitter.value;
    if (user) localStorage.setItem("user", user);
    attempt = { alert, busy: true };
    const answer = await server.act({ alert, action, note, user, outcome: (action === "close" && outcome) || null, latest_seen: latest });
    attempt = { alert, error: answer.error };
    if (!answer.error) form.reset();
    await redraw();
    if (document.activeElement === document.body) (form.isConnected ? form.elements.note ?? page : page).focus({ preventScroll: true });
  });
}
