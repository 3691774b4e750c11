// One question at a time, over the page.

import { h, isEnter, redraw } from "./dom.js";
import { tidy } from "./words.js";

const MAX_OPTIONS = 60;

let asked = null;

export const isAsking = () => asked !== null;

// Gives the chosen option's value, or undefined. `options(text)` lists { label, value, detail, pictures };
// with a `placeholder`, there is a field in which to type that text.
export function choose({ title, body, placeholder, options = () => [] }) {
  answer(undefined);
  redraw();
  return new Promise((resolve) => {
    asked = { title, body, placeholder, options, resolve, text: "" };
  });
}

function answer(value) {
  const resolve = asked?.resolve;
  asked = null;
  document.querySelector("dialog")?.close(); // which gives the focus back
  resolve?.(value);
}

export function dialog() {
  if (!asked) return null;
  const options = asked.options(tidy(asked.text));
  const properties = {
    "aria-label": asked.title,
    ondraw: (element) => element.open || !asked || element.showModal(),
    oncancel: () => answer(undefined),
    // A stray click beside it must not cost what was typed.
    onclick: (event) => event.target === event.currentTarget && !asked.text && answer(undefined),
    onkeydown: moveFocus,
  };
  return h("dialog", properties,
    h("div", {},
      h("h2", {}, asked.title),
      asked.body,
      asked.placeholder && field(options[0]),
      h("ul.options", {}, options.slice(0, MAX_OPTIONS).map(option)),
      options.length > MAX_OPTIONS && h("p.quiet", {}, "Type to find the others."),
      h("button", { onclick: () => answer(undefined) }, options.length ? "Cancel" : "Close"),
    ),
  );
}

function field(first) {
  return h("input", {
    type: "text",
    placeholder: asked.placeholder,
    "aria-label": asked.placeholder,
    value: asked.text,
    oninput: ({ target }) => { asked.text = target.value; },
    onkeydown: (event) => {
      if (!isEnter(event)) return;
      event.preventDefault();
      if (first) answer(first.value);
    },
  });
}

function option({ label, value, detail, pictures = [] }) {
  return h("li", {},
    h("button", { onclick: () => answer(value) },
      h("span.cut", {}, label),
      detail && h("small", {}, detail),
      pictures.map((src) => h("img", { src, alt: "", loading: "lazy" })),
    ),
  );
}

function moveFocus(event) {
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (!step || event.isComposing) return;
  event.preventDefault();
  const stops = [...event.currentTarget.querySelectorAll("input, button")];
  // The field stands for the first option, which Enter takes.
  const skips = event.target.matches("input") && stops.length > 3 ? 2 : 1;
  stops[stops.indexOf(event.target) + step * skips]?.focus();
}

addEventListener("popstate", () => answer(undefined), true);
