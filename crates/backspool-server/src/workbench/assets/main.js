// Starts the parts that this page has, and hands clicks and forms to their actions.

import { actions as historyActions } from "./actions.js";
import * as chat from "./chat.js";
import * as editor from "./editor.js";
import * as live from "./live.js";
import { complain, reason } from "./notices.js";
import { byId, localise, refresh, visit } from "./page.js";
import * as threads from "./threads.js";

const actions = { ...historyActions, ...chat.actions, ...threads.actions };

/** It does not run twice at once. @param {HTMLElement} source @param {Record<string, any>} given */
async function act(source, given) {
  if (source.ariaBusy) return;
  source.ariaBusy = "true";
  const dialog = source instanceof HTMLFormElement ? source.closest("dialog") : null;
  try {
    await actions[source.dataset.action ?? ""](given);
    dialog?.close();
  } catch (error) {
    if (dialog?.open) dialog.querySelector("[role=alert]")?.replaceChildren(reason(error));
    else complain(error);
  }
  source.ariaBusy = null;
}

/** @param {HTMLAnchorElement} link */
function isAnotherView(link) {
  const [here, there] = [new URL(location.href), new URL(link.href)];
  const page = (/** @type {URL} */ url) => `${url.origin}${url.pathname} ${url.searchParams.get("name")}`;
  return link.closest("[data-region]") !== null && page(here) === page(there);
}

document.addEventListener("click", (event) => {
  const source = /** @type {Element} */ (event.target).closest("a, [data-action]");
  const isPlain = !(event.ctrlKey || event.metaKey || event.shiftKey || event.altKey);
  if (source instanceof HTMLAnchorElement) {
    if (!isPlain || !isAnotherView(source)) return;
    event.preventDefault();
    // A preview is of what is stored.
    const saved = byId("editor") ? editor.sync() : Promise.resolve();
    saved.then(() => visit(source.href)).catch(complain);
  } else if (source && !(source instanceof HTMLFormElement)) {
    const element = /** @type {HTMLElement} */ (source);
    void act(element, { ...element.dataset });
  }
});

document.addEventListener("submit", (event) => {
  const form = /** @type {HTMLFormElement} */ (event.target);
  if (form.id === "search" || form.dataset.action) event.preventDefault();
  if (form.dataset.action) void act(form, Object.fromEntries(new FormData(form)));
});

addEventListener("popstate", () => refresh().catch(complain));

localise(document);
if (byId("threads")) threads.start();
if (byId("thread")) live.start();
if (byId("editor")) {
  chat.start();
  void editor.start();
}
