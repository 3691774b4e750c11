// One passing message. It goes by itself, or with the user's next move. What must not be missed is a warning.

import { h, redraw } from "./dom.js";

const SHOWN_MS = 6000;

let shown = null;
let timer = null;

export function say(text, { isError = false } = {}) {
  shown = { text, isError };
  clearTimeout(timer);
  timer = setTimeout(clearMessage, SHOWN_MS);
  redraw();
}

export const complain = ({ message: text }) => say(text, { isError: true });

export function clearMessage() {
  shown = null;
  redraw();
}

export function message() {
  return h("div.message", { role: "status", class: shown?.isError && "error" }, shown?.text);
}

addEventListener("unhandledrejection", (event) => complain(event.reason));
