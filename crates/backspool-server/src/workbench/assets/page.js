// Keeps the page equal to what the server renders for its URL, by replacing the regions that differ.

import { Refusal } from "./api.js";

/** @param {string} id */
export const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/** @param {string} selector @param {ParentNode} within */
export function all(selector, within = document) {
  return /** @type {HTMLElement[]} */ ([...within.querySelectorAll(selector)]);
}

/** Each region as it was last sent, before any script or reader changed it. */
const received = new Map(all("[data-region]").map((region) => [region.id, region.outerHTML]));
let latest = 0;

/** Shows another view of the same page. @param {string} url */
export async function visit(url, { replace = false } = {}) {
  history[replace ? "replaceState" : "pushState"](null, "", url);
  await refresh();
}

/** Leaves any preview, so that the present state shows. */
export function visitPresent() {
  const url = new URL(location.href);
  const wasPreview = url.searchParams.has("at");
  for (const name of wasPreview ? ["at", "tab", "until"] : ["until"]) url.searchParams.delete(name);
  return visit(url.href, { replace: !wasPreview });
}

export async function refresh() {
  const turn = ++latest;
  const reply = await fetch(location.href).catch(() => {
    throw new Refusal(0, "The server cannot be reached.");
  });
  const fresh = new DOMParser().parseFromString(await reply.text(), "text/html");
  if (turn !== latest) return;
  if (!reply.ok) {
    throw new Refusal(reply.status, fresh.getElementById("cause")?.textContent ?? reply.statusText);
  }
  for (const region of all("[data-region]", fresh)) {
    if (received.get(region.id) === region.outerHTML) continue;
    received.set(region.id, region.outerHTML);
    replace(byId(region.id), region);
  }
  document.dispatchEvent(new Event("refreshed"));
}

/** What was unfolded or had the focus stays so. @param {HTMLElement} old @param {HTMLElement} fresh */
function replace(old, fresh) {
  const unfolded = new Map(all("details[id]", old).map((one) => [one.id, one.hasAttribute("open")]));
  /** @param {Element} one */
  const identity = (one) => one.id || `${one.closest("[aria-label]")?.ariaLabel} ${one.getAttribute("data-index")} ${one.textContent}`;
  const focused = document.activeElement;
  const hadFocus = focused && focused !== old && old.contains(focused) && identity(focused);

  for (const name of Object.keys(old.dataset)) delete old.dataset[name];
  Object.assign(old.dataset, fresh.dataset);
  old.replaceChildren(...fresh.childNodes);
  localise(old);
  for (const one of all("details[id]", old)) {
    one.toggleAttribute("open", unfolded.get(one.id) ?? one.hasAttribute("open"));
  }
  if (hadFocus) {
    const same = all("a, button, summary", old).find((one) => identity(one) === hadFocus);
    (same ?? old).focus({ preventScroll: true });
  }
}

/** Puts times and sizes in the reader's terms. @param {ParentNode} within */
export function localise(within) {
  for (const element of all("time", within)) {
    const time = new Date(element.getAttribute("datetime") ?? "");
    const isToday = time.toDateString() === new Date().toDateString();
    element.title = time.toLocaleString();
    element.textContent = (isToday ? CLOCK : CALENDAR).format(time);
  }
  for (const element of all("data.bytes", within)) {
    element.textContent = spellBytes(Number(element.getAttribute("value")));
  }
}

const CLOCK = new Intl.DateTimeFormat([], { timeStyle: "short" });
const CALENDAR = new Intl.DateTimeFormat([], { dateStyle: "medium", timeStyle: "short" });

/** @param {number} count */
export function spellBytes(count) {
  const power = Math.min(4, Math.floor(Math.log10(Math.max(count, 1)) / 3));
  const figure = (count / 1000 ** power).toLocaleString([], { maximumSignificantDigits: 3 });
  return `${figure} ${["B", "kB", "MB", "GB", "TB"][power]}`;
}
