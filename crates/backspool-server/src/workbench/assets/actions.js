// What the buttons and forms of a thread's history do. Each is named by a `data-action`.

import { call, checkName, hasStatus, here, pageUrl, threadUrl } from "./api.js";
import * as editor from "./editor.js";
import { tell } from "./notices.js";
import { byId, visit, visitPresent } from "./page.js";

/** Takes a button's data or a form's fields. @typedef {(given: Record<string, any>) => unknown} Action */

/** Opens a dialog, with the fields that `given` has filled in. @param {Record<string, any>} given */
export function open(given) {
  const dialog = /** @type {HTMLDialogElement} */ (byId(`${given.dialog}-dialog`));
  const form = /** @type {HTMLFormElement} */ (dialog.firstElementChild);
  form.reset();
  form.querySelector("[role=alert]")?.replaceChildren();
  for (const [name, value] of Object.entries(given)) {
    Object.assign(form.elements.namedItem(name) ?? {}, { value });
  }
  dialog.showModal();
}

/**
 * Makes a change to the whole state. What has been typed is saved first, so Undo brings it back.
 * @param {string} route @param {object} [body] @param {string | null} [head]
 */
export async function travel(route, body, head) {
  await editor.settled();
  const done = await call("POST", threadUrl(route), body, head);
  await Promise.all([visitPresent(), editor.settled()]);
  return done.json;
}

/** @type {Record<string, Action>} */
export const actions = {
  open,
  close: () => document.querySelector("dialog[open]")?.closest("dialog")?.close(),
  visit: ({ url }) => visit(url),
  copy: ({ text }) => navigator.clipboard.writeText(text).then(() => tell("Copied.")),
  "keep-mine": () => editor.resolve(true),
  "take-theirs"() {
    const mine = editor.resolve(false);
    tell("Your text was replaced by theirs.", async () => editor.set(mine));
  },

  async version({ title, description, tone, length }) {
    if (byId("editor")) {
      const [content, style] = [await editor.settled(), { tone: tone || null, length: length || null }];
      const version = { conversation_id: here.name, user_id: here.user, title, description, content };
      await call("POST", "/v1/checkpoints/create", { ...version, ...style });
    } else {
      await call("POST", threadUrl("/versions"), { title, description });
    }
    await visitPresent();
  },

  async restore({ ref, what }) {
    const { id } = await travel("/restore", { ref });
    tell(`Restored ${what}.`, async () => actions.undo({ head: id }));
  },

  async undo({ head }) {
    await travel("/undo", undefined, head).catch((error) => {
      const later = "There has been other work since. Choose a point in the history instead.";
      throw hasStatus(error, 412) ? new Error(later) : error;
    });
    tell("Undone.");
  },

  async fork({ ref, name }) {
    checkName(name);
    await call("POST", threadUrl("/fork"), { ref, name });
    location.assign(pageUrl(name));
  },

  async delete({ ref }) {
    await call("DELETE", threadUrl(`/versions/${ref}`)).catch((error) => {
      if (!hasStatus(error, 404)) throw error;
    });
    await visitPresent();
    tell("The version is deleted.");
  },
};
