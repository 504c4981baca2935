// Short messages at the foot of the page.

import { byId } from "./page.js";

/** @param {string} words @param {() => Promise<unknown>} [undo] */
export function tell(words, undo) {
  const notice = document.createElement("p");
  notice.append(words);
  /** @param {string} label @param {() => unknown} act */
  const offer = (label, act) => {
    const button = notice.appendChild(document.createElement("button"));
    button.textContent = label;
    button.onclick = () => {
      notice.remove();
      act();
    };
  };
  if (undo) offer("Undo", () => undo().catch(complain));
  else setTimeout(() => notice.remove(), 8000);
  offer("Dismiss", () => {});
  byId("notices").replaceChildren(notice);
}

/** Takes back any offer to undo, which would now undo later work too. */
export function withdraw() {
  byId("notices").replaceChildren();
}

/** @param {unknown} error */
export function complain(error) {
  tell(reason(error));
}

/** @param {unknown} error */
export function reason(error) {
  return error instanceof Error ? error.message : String(error);
}
