// Calls to the HTTP API.

export class Refusal extends Error {
  /** @param {number} status @param {string} detail */
  constructor(status, detail) {
    super(detail);
    this.status = status;
  }
}

/** @typedef {{name: string, user: string}} ThreadName */

/** The thread or the user that this page is about. */
export const here = /** @type {ThreadName} */ ({ ...document.querySelector("main")?.dataset });

/** @param {string} route @param {ThreadName} thread */
export function threadUrl(route, thread = here) {
  const query = new URLSearchParams({ user_id: thread.user });
  return `/v1/threads/${encodeURIComponent(thread.name)}${route}?${query}`;
}

/** A browser drops dots from a path. @param {string} name */
export function checkName(name) {
  if (["", ".", ".."].includes(name.trim())) throw new Error("A name needs more than dots and spaces.");
}

/** @param {string} name */
export function pageUrl(name) {
  return `/thread?${new URLSearchParams({ name, user_id: here.user })}`;
}

/**
 * @param {string} method
 * @param {string} url
 * @param {object} [body] A file goes as it is, and anything else as JSON.
 * @param {string | null} [head] What the head must still be. Null demands that there is none.
 * @returns {Promise<{json: any, head: string | null}>}
 */
export async function call(method, url, body, head) {
  const headers = new Headers();
  if (head === null) headers.set("If-None-Match", "*");
  else if (head) headers.set("If-Match", head);
  const sent = body instanceof File ? body : JSON.stringify(body);
  const reply = await fetch(url, { method, headers, body: sent }).catch(() => {
    throw new Refusal(0, "The server cannot be reached.");
  });
  const json = await reply.json().catch(() => ({}));
  if (!reply.ok) throw new Refusal(reply.status, json.detail ?? reply.statusText);
  return { json, head: reply.headers.get("ETag") };
}

/** @param {unknown} error @param {number} status */
export function hasStatus(error, status) {
  return error instanceof Refusal && error.status === status;
}
