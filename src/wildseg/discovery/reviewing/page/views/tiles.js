// The crops of a list of unknown objects, and the choosing among them.

import { filters } from "../data/filters.js";
import { isDeleted, nameOf } from "../data/objects.js";
import { cropOf, UNKNOWN, unknowns } from "../data/run.js";
import { address, amend, visit } from "../ui/address.js";
import { focusSoon, h } from "../ui/dom.js";
import { clamped } from "../ui/numbers.js";
import { paged } from "../ui/pager.js";

const PAGE = 120;

// Its methods take the objects' `keys`, as they stand.
export class Tiles {
  #cursor = null; // a place on the page
  #selected = new Set();

  #page(keys) {
    return paged(keys, PAGE, address.page, (page) => amend({ page }));
  }

  #current(keys) {
    const { items } = this.#page(keys);
    return this.#cursor === null ? undefined : items[Math.min(this.#cursor, items.length - 1)];
  }

  // What a command acts on: the selected objects, or else the one at the cursor.
  chosen(keys) {
    const selected = keys.filter((key) => this.#selected.has(key));
    return selected.length ? selected : [this.#current(keys)].filter(Boolean);
  }

  // After they have gone, the cursor is at the object that took their place.
  letGo() {
    this.#selected.clear();
    focusSoon(".tiles [tabindex='0']");
  }

  commands(keys) {
    const current = this.#current(keys);
    const step = (label, key, by) => ({ label, keys: [key], repeats: true, run: () => this.#step(keys, by) });
    return {
      left: step("Previous object", "←", -1),
      right: step("Next object", "→", 1),
      toggle: { label: "Select the object", keys: ["Space"], isOff: !current, run: () => this.#toggle(current) },
      all: { label: "Select all", keys: ["A"], run: () => { this.#selected = new Set(keys); } },
      none: { label: "Select nothing", keys: ["Esc"], isOff: !this.chosen(keys).length, run: () => this.#clear() },
      open: { label: "See its picture", keys: ["Enter"], isOff: !current, run: () => openPicture(current) },
      ...this.#page(keys).commands,
    };
  }

  // Each tile has a button for `action`: { label, face, run(key) }.
  draw(keys, action) {
    const { items, page, pager } = this.#page(keys);
    const current = this.#current(keys);
    const corner = (style, label, face, run) => h("button", {
      class: style,
      tabindex: -1,
      title: label,
      "aria-label": label,
      onclick: (event) => {
        event.stopPropagation();
        run();
      },
    }, face);
    const tile = (key, place) => h("li", {
      key,
      role: "option",
      tabindex: key === (current ?? items[0]) ? 0 : -1,
      class: key === current && "current",
      "aria-label": `In ${unknowns.get(key).picture.title}`,
      "aria-selected": this.#selected.has(key),
      onkeyup: ({ key: pressed }) => { if (pressed === "Tab") this.#cursor = place; },
      onclick: (event) => this.#click(items, place, event.shiftKey),
    },
      h("img", { src: cropOf(key), alt: "", loading: "lazy", draggable: "false" }),
      h("small.cut", {}, captionOf(key)),
      corner("see", "See its picture", "⤢", () => openPicture(key)),
      corner("act", action.label, action.face, () => action.run(key)),
    );
    return h("div.scroller", { key: `${address.group} ${page}` },
      h("ul.tiles", { role: "listbox", "aria-label": "Objects", "aria-multiselectable": true }, items.map(tile)),
      pager,
    );
  }

  #step(keys, by) {
    const { items, page } = this.#page(keys);
    const from = this.#cursor === null ? null : keys.indexOf(this.#current(keys));
    const place = from === null ? keys.indexOf(items[0]) : clamped(from + by, 0, keys.length - 1);
    if (place < 0) return;
    if (Math.floor(place / PAGE) + 1 !== page) amend({ page: page + by });
    this.#cursor = place % PAGE;
    focusSoon(".tiles .current");
  }

  #click(items, place, extend) {
    const [first, last] = [this.#cursor ?? place, place].sort((a, b) => a - b);
    if (extend) for (const key of items.slice(first, last + 1)) this.#selected.add(key);
    else this.#toggle(items[place]);
    this.#cursor = this.#selected.size ? place : null;
  }

  #toggle(key) {
    if (!this.#selected.delete(key)) this.#selected.add(key);
  }

  #clear() {
    this.#selected.clear();
    this.#cursor = null;
  }
}

function openPicture(key) {
  visit({ view: "picture", picture: unknowns.get(key).picture.name, object: key, ...filters() });
}

function captionOf(key) {
  if (isDeleted(key)) return "deleted";
  const name = nameOf({ key, name: UNKNOWN });
  const { guess } = unknowns.get(key);
  return name !== UNKNOWN ? name : guess && `${guess}?`;
}
