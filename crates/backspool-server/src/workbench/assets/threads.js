// The list of threads: searching it, adding to it, and filling in the sizes.

import { call, checkName, hasStatus, here, pageUrl, threadUrl } from "./api.js";
import { complain, tell } from "./notices.js";
import { all, byId, refresh, spellBytes, visit } from "./page.js";

/** @type {Record<string, import("./actions.js").Action>} */
export const actions = {
  async create({ name }) {
    checkName(name);
    const url = threadUrl("/document", { name, user: here.user });
    await call("PUT", url, { content: "" }, null).catch((error) => {
      throw hasStatus(error, 412) ? new Error("There is already a thread of that name.") : error;
    });
    location.assign(pageUrl(name));
  },

  async import({ file }) {
    const query = new URLSearchParams({ file: file.name, user_id: here.user });
    const { imported, unchanged, unreadable } = (await call("POST", `/v1/import?${query}`, file)).json;
    await refresh();
    const done = `Imported ${imported.length}; ${unchanged} already here.`;
    if (unreadable.length === 0) return tell(done);
    const [{ name, cause }] = unreadable;
    throw new Error(`${done} Could not read ${unreadable.length}, starting with ${name}: ${cause}`);
  },
};

export function start() {
  document.addEventListener("refreshed", measure);
  byId("search").addEventListener("input", ({ target }) => {
    const url = new URL(location.href);
    url.searchParams.set("q", /** @type {HTMLInputElement} */ (target).value);
    url.searchParams.delete("skip");
    visit(url.href, { replace: true }).catch(complain);
  });
  void measure();
}

/** One at a time, since each is a walk through a thread's history. */
async function measure() {
  for (const cell of all("[data-size-of]")) {
    const { sizeOf: name, user = "" } = cell.dataset;
    if (!name || !cell.isConnected) return;
    delete cell.dataset.sizeOf;
    const size = await call("GET", threadUrl("/size", { name, user })).catch(() => null);
    cell.textContent = size ? spellBytes(size.json.bytes) : "unknown";
  }
}
