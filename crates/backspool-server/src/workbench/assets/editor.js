// The document's editor. What is typed is kept in the browser until the server has it, and a save
// replaces only the text that it was typed over.

import { call, hasStatus, here, threadUrl } from "./api.js";
import { reason } from "./notices.js";
import { byId } from "./page.js";

const PAUSE = 500;
const RETRY = 2000;

const area = /** @type {HTMLTextAreaElement} */ (byId("text"));
const drafts = `draft ${JSON.stringify([here.user, here.name])} `;
// Each tab has a draft of its own.
const ownDraft = drafts + Math.random();

/** @typedef {{text: string, head: string | null}} Stored */
/** What the text in the editor was typed over. @type {Stored} */
let base = { text: "", head: null };
/** Someone else's text, which a save would overwrite. @type {Stored | null} */
let theirs = null;
/** @type {Promise<unknown>} */
let queue = Promise.resolve();
let timer = 0;

/** A text area turns every line ending into a newline. @param {string} text */
const asTyped = (text) => text.replace(/\r\n?/g, "\n");
const isUnsaved = () => area.value !== asTyped(base.text);

export function start() {
  area.addEventListener("input", changed);
  addEventListener("beforeunload", (event) => isUnsaved() && event.preventDefault());
  return sync();
}

/** Saves what has been typed, or else takes in what others have saved. Says whether all is saved. */
export function sync() {
  const done = queue.then(exchange).then(
    () => say(theirs ? "Not saved" : isUnsaved() ? "Saving…" : "Saved"),
    (error) => {
      const kept = isUnsaved() && localStorage.getItem(ownDraft) ? " Your text is kept in this browser." : "";
      say(`Not saved: ${reason(error)}${kept}`);
      later(RETRY);
    },
  );
  queue = done;
  return done.then(() => !isUnsaved());
}

/** The document, once it is safely in the history. */
export async function settled() {
  if (area && !(await sync()) && !(await sync())) {
    throw new Error(theirs ? "Choose which text of the document to keep first." : "The document is not saved yet.");
  }
  return base.text;
}

/** @param {string} text */
export function append(text) {
  area.value = [area.value.trimEnd(), text].filter(Boolean).join("\n\n");
  changed();
}

/** Ends a conflict. Whichever text is replaced, theirs stays in the history. @param {boolean} keepMine */
export function resolve(keepMine) {
  if (theirs) base = theirs;
  if (!keepMine) area.value = base.text;
  showConflict(null);
  changed();
}

async function exchange() {
  if (area.readOnly) await open();
  if (isUnsaved() && !theirs && (await save())) return;
  // The head also moves with the chat, so only a change to the text is a conflict.
  const stored = await read();
  if (!isUnsaved() || area.value === stored.text) {
    const { selectionStart, selectionEnd } = area;
    if (area.value !== asTyped(stored.text)) {
      area.value = stored.text;
      area.setSelectionRange(selectionStart, selectionEnd);
    }
    base = stored;
  }
  showConflict(stored.text === base.text ? null : stored);
  if (!theirs) base = stored;
  if (!theirs && isUnsaved() && !(await save())) later(PAUSE);
  keepDraft();
}

/** Takes over any text that an earlier tab never saved. */
async function open() {
  base = await read();
  area.value = base.text;
  const left = Object.keys(localStorage).find((key) => key.startsWith(drafts));
  if (left) {
    const draft = JSON.parse(localStorage.getItem(left) ?? "");
    [base, area.value] = [draft.base, draft.text];
    localStorage.removeItem(left);
    keepDraft();
  }
  area.readOnly = false;
}

async function read() {
  const { json, head } = await call("GET", threadUrl("/document"));
  return { text: json.content, head };
}

/** False if the head has moved. */
async function save() {
  const text = area.value;
  try {
    base = { text, head: (await call("PUT", threadUrl("/document"), { content: text }, base.head)).head };
  } catch (error) {
    if (hasStatus(error, 412)) return false;
    throw error;
  }
  keepDraft();
  return true;
}

function changed() {
  say("Saving…");
  later(PAUSE);
  keepDraft();
}

function keepDraft() {
  localStorage.removeItem(ownDraft);
  try {
    if (isUnsaved()) localStorage.setItem(ownDraft, JSON.stringify({ base, text: area.value }));
  } catch {
    // The browser's storage is full. Saving goes on, and leaving the page still asks first.
  }
}

/** @param {Stored | null} stored */
function showConflict(stored) {
  theirs = stored;
  byId("conflict").hidden = !stored;
  byId("theirs").textContent = stored?.text ?? "";
}

/** @param {number} delay */
function later(delay) {
  clearTimeout(timer);
  timer = setTimeout(sync, delay);
}

/** @param {string} words */
function say(words) {
  byId("saved").textContent = words;
}
