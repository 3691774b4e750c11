// A command is { label, keys, run }, with perhaps `isOff`, `isPressed`, and `repeats` if it is safe to hold.
// Its button, its keys and its line in the help all come from that one description.

import { isAsking } from "./dialog.js";
import { h, redraw } from "./dom.js";

const KEY_NAMES = {
  ArrowLeft: "←", ArrowRight: "→", ArrowUp: "↑", ArrowDown: "↓", " ": "Space", Escape: "Esc",
};

export const isTyping = () => document.activeElement.matches("input[type=text]");

// A `face` is shown in place of the label and key.
export function button({ label, keys = [], run, isOff, isPressed, repeats }, { face, style } = {}) {
  const properties = {
    class: style,
    disabled: Boolean(isOff),
    title: keys.length ? `${label} (${keys[0]})` : label,
    "aria-label": label,
    "aria-pressed": isPressed,
    "data-repeats": repeats,
    onclick: () => run(),
  };
  return h("button", properties, face ?? [h("span.cut", {}, label), keys[0] && h("kbd", {}, keys[0])]);
}

// Of the commands that share a key, the first that is not off gets it.
export function listenForKeys(commands) {
  document.addEventListener("keydown", (event) => {
    const key = keyName(event);
    const isPress = event.target.matches("button") && (key === "Enter" || key === "Space");
    if (event.defaultPrevented || isAsking() || isTyping() || isPress) return;
    const command = commands().find((each) => !each.isOff && each.keys?.includes(key));
    if (!command) return;
    event.preventDefault();
    redraw();
    if (!event.repeat || command.repeats) command.run();
  });
}

function keyName({ key, ctrlKey, metaKey, altKey, shiftKey }) {
  const isSymbol = /^[^a-z ]$/i.test(key); // Shift is then part of typing it
  const name = KEY_NAMES[key] ?? (key.length === 1 ? key.toUpperCase() : key);
  const held = [(ctrlKey || metaKey) && "Ctrl", altKey && "Alt", shiftKey && !isSymbol && "Shift"];
  return [...held.filter(Boolean), name].join("+");
}

// The second half of a double click, or a held Enter, would act on whatever has moved into the first one's place.
function ignoreRepeat(event) {
  if (event.target.closest("[data-repeats]")) return;
  event.preventDefault();
  event.stopPropagation();
}

addEventListener("keydown", (event) => event.repeat && event.key === "Enter" && ignoreRepeat(event), true);

addEventListener("click", (event) => {
  if (event.detail > 1) ignoreRepeat(event);
  if (event.detail) event.target.closest("button")?.blur(); // else it would take Space and Enter from the view
}, true);
