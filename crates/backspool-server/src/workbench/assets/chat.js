// Sending, stopping, editing and compacting messages.

import { open, travel } from "./actions.js";
import { call, here, threadUrl } from "./api.js";
import * as editor from "./editor.js";
import { complain, tell, withdraw } from "./notices.js";
import { all, byId, refresh, visitPresent } from "./page.js";

/** What branching changes. Undoing it leaves the document alone. */
const CHAT_SLOTS = ["messages", "steps", "compaction", "chat_messages"];

const field = /** @type {HTMLTextAreaElement} */ (document.querySelector("#composer textarea"));
const draft = `message ${JSON.stringify([here.user, here.name])}`;

function keepDraft() {
  if (field.value) localStorage.setItem(draft, field.value);
  else localStorage.removeItem(draft);
}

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

  async send() {
    const content = field.value;
    withdraw();
    // It may have been restored in mid-stream, or its server killed, and so never end.
    for (const button of all("#chat [data-own]")) await actions.stop({ ...button.dataset });
    await call("POST", threadUrl("/messages"), { role: "user", content });
    if (field.value.startsWith(content)) field.value = field.value.slice(content.length);
    keepDraft();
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

  edit: (given) => open({ ...given, dialog: "branch", content: given.text }),

  async branch({ index, id, text, content }) {
    await editor.settled();
    const { json, head } = await call("GET", `${threadUrl("/messages")}&limit=1&cursor=${Number(index) + 1}`);
    const [now = {}] = json.items;
    const isSame = id ? String(now.id) === id : typeof now.content !== "string" || now.content.trim() === text.trim();
    if (!isSame) throw new Error("That message has been replaced meanwhile.");
    await travel("/branch", { index: Number(index), content }, head);
    const back = { ref: head?.replace(/^W\/|"/g, ""), slots: CHAT_SLOTS };
    tell("The chat goes on from your edit.", () => travel("/restore", back));
    await answer();
  },

  async compact({ summary }) {
    await call("POST", threadUrl("/compact"), summary.trim() ? { summary } : {});
    await visitPresent();
  },
};

export function start() {
  field.value ||= localStorage.getItem(draft) ?? "";
  field.addEventListener("input", keepDraft);
  field.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    field.form?.requestSubmit();
  });
}
