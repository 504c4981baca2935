// Sending, stopping, editing and compacting messages.

import { open, travel } from "./actions.js";
import { call, hasStatus, threadUrl } from "./api.js";
import * as editor from "./editor.js";
import { complain, tell } from "./notices.js";
import { byId, refresh, visitPresent } from "./page.js";

/** Has the model reply, if there is one. The message is stored whether or not this works. */
async function answer() {
  if ("answers" in byId("thread").dataset) {
    await editor.sync();
    await call("POST", threadUrl("/reply")).catch(complain);
  }
  await visitPresent().catch(complain);
}

/** @type {Record<string, import("./actions.js").Action>} */
export const actions = {
  answer,

  async send({ content }) {
    if ("answers" in byId("thread").dataset && document.querySelector("#chat [data-streaming]")) {
      throw new Error("A reply is still being written. Wait for it, or stop it.");
    }
    await call("POST", threadUrl("/messages"), { role: "user", content });
    /** @type {HTMLFormElement} */ (byId("composer")).reset();
    await answer();
  },

  async stop({ message, step }) {
    const route = `/messages/${encodeURIComponent(message)}/steps/${step}`;
    await call("PATCH", threadUrl(route), { status: "abort" });
    await refresh();
  },

  insert({ text }) {
    editor.append(text);
    tell("Added to the document.");
  },

  edit: ({ index, text }) =>
    open({ dialog: "branch", index, content: text, head: byId("previewing").dataset.head }),

  async branch({ index, content, head }) {
    await travel("/branch", { index: Number(index), content }, head).catch((error) => {
      throw hasStatus(error, 412) ? new Error("The conversation has changed. Cancel, and edit it again.") : error;
    });
    tell("The chat goes on from your edit.", () => travel("/restore", { ref: head }));
    await answer();
  },

  async compact({ summary }) {
    await call("POST", threadUrl("/compact"), summary.trim() ? { summary } : {});
    await visitPresent();
  },
};

export function start() {
  const form = /** @type {HTMLFormElement} */ (byId("composer"));
  form.addEventListener("keydown", (event) => {
    const isSending = event.key === "Enter" && !event.shiftKey && !event.isComposing;
    if (!isSending || !(event.target instanceof HTMLTextAreaElement)) return;
    event.preventDefault();
    form.requestSubmit();
  });
}
