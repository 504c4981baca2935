// Follows the thread's events, so that the page shows what any writer does.

import { hasStatus, threadUrl } from "./api.js";
import * as editor from "./editor.js";
import { reason } from "./notices.js";
import { all, byId, refresh } from "./page.js";

const CHANGES = [
  ...["user", "assistant", "system", "tool"].map((role) => `${role}-message-created`),
  ...["message-created", "message-updated", "messages-replaced", "part-added", "reasoning-delta"],
  ...["step-start", "step-updated", "step-complete", "tool-call", "tool-result", "tool-error"],
  ...["todos-updated", "session-compacted", "version-saved", "checkpoint", "text-delta"],
];
const DOCUMENT_CHANGES = ["document-updated", "restored", "undone", "reset"];

/** The least time between two fetches of the page. */
const PACE = 200;

/** The text so far of each step that was seen to start, which is ahead of what is stored. */
const streams = /** @type {Map<string, string>} */ (new Map());
/** @type {EventSource | undefined} */
let source;
let [cursor, isStale, isFetching] = ["", false, false];

export function start() {
  cursor = byId("thread").dataset.newest ?? "";
  document.addEventListener("refreshed", showStreams);
  // A browser allows a server only six connections, so a tab that is out of sight gives its own up.
  document.addEventListener("visibilitychange", () => {
    connect();
    if (!document.hidden) void catchUp();
  });
  connect();
}

function connect() {
  source?.close();
  if (document.hidden) return;
  const own = (source = new EventSource(`${threadUrl("/events")}&after=${encodeURIComponent(cursor)}`));
  own.onopen = () => (byId("connection").textContent = "");
  // A failed reply is an event named `error` too.
  own.onerror = (event) => {
    if (event instanceof MessageEvent) return;
    byId("connection").textContent = "Offline. Reconnecting…";
    if (own.readyState === EventSource.CLOSED) setTimeout(connect, 3000);
  };
  for (const type of [...CHANGES, ...DOCUMENT_CHANGES]) own.addEventListener(type, take);
}

/** @param {MessageEvent<string>} event */
function take({ type, data, lastEventId }) {
  cursor = lastEventId;
  const { stepId, text } = JSON.parse(data);
  if (type === "text-delta" && streams.has(stepId)) {
    streams.set(stepId, streams.get(stepId) + text);
    return showStreams();
  }
  if (type === "step-start") streams.set(stepId, "");
  else if (type !== "reasoning-delta") streams.delete(stepId);
  if (DOCUMENT_CHANGES.includes(type) && byId("editor")) void editor.sync();
  void catchUp();
}

function showStreams() {
  for (const step of all("[data-streaming]")) {
    const text = streams.get(step.dataset.streaming ?? "");
    if (!text) continue;
    const paragraph = Object.assign(document.createElement("div"), { className: "prose words" });
    paragraph.textContent = text;
    all(":scope > .prose", step).forEach((stored) => stored.remove());
    step.insertBefore(paragraph, step.querySelector(":scope > .quiet"));
  }
}

async function catchUp() {
  isStale = true;
  if (isFetching) return;
  for (isFetching = true; isStale; await new Promise((go) => setTimeout(go, PACE))) {
    isStale = false;
    await refresh().catch((error) => {
      if (!hasStatus(error, 0)) byId("connection").textContent = reason(error);
    });
  }
  isFetching = false;
}
