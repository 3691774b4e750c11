import { classCounts, filters, STATES } from "../data/filters.js";
import { address, visit } from "../ui/address.js";
import { button } from "../ui/commands.js";
import { choose } from "../ui/dialog.js";
import { focusSoon, h, isEnter } from "../ui/dom.js";
import { counted, holds, tidy } from "../ui/words.js";

// Filters are dialogs, and not <select>s, which would keep the arrow keys for themselves.
export class FilterBar {
  #typed = null; // text that is not yet in the address

  // `onChange` gets the filters that the user has chosen.
  constructor(onChange = visit) {
    this.change = (changes) => onChange({ ...filters(), ...changes });
  }

  commands() {
    const isFiltered = Object.values(filters()).some(Boolean);
    return {
      byClass: {
        label: address.class ?? "Any class",
        keys: ["F"],
        isPressed: Boolean(address.class),
        run: () => this.#chooseClass(),
      },
      byState: {
        label: STATES.get(address.state)?.label ?? "Any state",
        keys: ["S"],
        isPressed: STATES.has(address.state),
        run: () => this.#chooseState(),
      },
      search: { label: "Search", keys: ["/"], run: () => focusSoon("#search") },
      clear: {
        label: "Clear filters",
        keys: ["Shift+F"],
        isOff: !isFiltered,
        run: () => this.change({ class: null, state: null, text: null, by: null }),
      },
    };
  }

  draw() {
    const { byClass, byState, clear } = this.commands();
    return h("div.filters", {},
      this.#field(),
      button(byClass),
      button(byState),
      !clear.isOff && button(clear, { face: "✕" }),
    );
  }

  #field() {
    return h("input", {
      id: "search",
      type: "text",
      placeholder: "Search",
      "aria-label": "Search",
      autocomplete: "off",
      value: this.#typed ?? address.text ?? "",
      oninput: ({ target }) => { this.#typed = target.value; },
      onkeydown: (event) => {
        if (event.key === "Escape") this.#typed = null;
        else if (!isEnter(event)) return;
        event.preventDefault();
        event.target.blur();
      },
      onblur: () => {
        const text = this.#typed;
        this.#typed = null;
        if (text !== null) this.change({ text: tidy(text), by: null });
      },
    });
  }

  async #chooseClass() {
    const options = (text) => [
      ...(text ? [] : [{ label: "Any class", value: null }]),
      ...classCounts()
        .filter(([name]) => holds(name, text))
        .sort(([a], [b]) => (b === text) - (a === text))
        .map(([name, count]) => ({ label: name, value: name, detail: counted(count, "picture") })),
    ];
    const name = await choose({ title: "Show pictures with", placeholder: "Class", options });
    if (name !== undefined) this.change({ class: name });
  }

  async #chooseState() {
    const states = [...STATES].map(([value, { label }]) => ({ label, value }));
    const options = () => [{ label: "Any state", value: null }, ...states];
    const state = await choose({ title: "Show pictures that are", options });
    if (state !== undefined) this.change({ state });
  }
}
