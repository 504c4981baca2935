// The document's editor. What is typed is kept in the browser until the server has it, and a save
// replaces only the text that it was typed over.

import { call, hasStatus, here, threadUrl } from "./api.js";
import { reason, withdraw } from "./notices.js";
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
  area.addEventListener("input", withdraw);
  // Held until the tab closes, so that no other takes its draft over.
  void navigator.locks?.request(ownDraft, () => new Promise(() => {}));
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
export function set(text) {
  area.value = text;
  changed();
}

/** @param {string} text */
export function append(text) {
  set([area.value.trimEnd(), text].filter(Boolean).join("\n\n"));
}

/** Ends a conflict, and gives the text that had been typed. @param {boolean} keepMine */
export function resolve(keepMine) {
  const mine = area.value;
  if (theirs) base = theirs;
  showConflict(null);
  set(keepMine ? mine : base.text);
  area.focus();
  return mine;
}

async function exchange() {
  if (isUnsaved() && !theirs && (await save())) return adoptDraft();
  // The head also moves with the chat, so only a change to the text is a conflict.
  const stored = await read();
  if (!isUnsaved() || area.value === stored.text) {
    show(asTyped(stored.text));
    base = stored;
  }
  area.readOnly = false;
  showConflict(stored.text === base.text ? null : stored);
  if (!theirs) base = stored;
  if (!theirs && isUnsaved() && !(await save())) later(PAUSE);
  keepDraft();
  await adoptDraft();
}

/** Shows another writer's text, with the caret by the same words. @param {string} text */
function show(text) {
  const { value, selectionStart, selectionEnd } = area;
  if (value === text) return;
  const isAfter = text.startsWith(value.slice(0, selectionStart));
  const shift = isAfter ? 0 : text.length - value.length;
  area.value = text;
  area.setSelectionRange(selectionStart + shift, selectionEnd + shift);
}

/** Takes over text that a closed tab never saved, one draft at a time. */
async function adoptDraft() {
  const open = (await navigator.locks?.query())?.held?.map((lock) => lock.name) ?? [];
  const left = Object.keys(localStorage).find((key) => key.startsWith(drafts) && !open.includes(key));
  if (!left || isUnsaved()) return;
  const draft = JSON.parse(localStorage.getItem(left) ?? "");
  localStorage.removeItem(left);
  base = draft.base;
  set(draft.text);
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
