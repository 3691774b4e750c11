// One scene at full size, beside the list of its objects: for looking and for choosing one.

import { button } from "../ui/commands.js";
import { h, redraw } from "../ui/dom.js";
import { clamped } from "../ui/numbers.js";
import { figure, labels } from "./figure.js";

const MAX_ZOOM = 16;

const byKind = (a, b) => Boolean(a.isDeleted) - Boolean(b.isDeleted) || b.isThing - a.isThing;

export class Stage {
  #hovered = null;
  #hasOverlay = true;
  zoom = 1;

  // `onSelect` gets an object's key, or null.
  constructor(onSelect) {
    this.onSelect = onSelect;
  }

  // `shown` is { scene, objects, colours, selected }, here and below.
  commands({ objects, selected }) {
    const listed = objects.toSorted(byKind);
    const place = listed.indexOf(selected);
    const pick = (label, key, object) => ({
      label,
      keys: [key],
      repeats: true,
      run: () => object && this.onSelect(object.key),
    });
    const zoomBy = (factor) => () => this.zoomTo(this.zoom * factor);
    return {
      above: pick("Previous object", "↑", listed.at(Math.max(place, 0) - 1)),
      below: pick("Next object", "↓", listed[place + 1] ?? listed[0]),
      deselect: { label: "Select nothing", keys: ["Esc"], isOff: !selected, run: () => this.onSelect(null) },
      overlay: {
        label: "Overlay",
        keys: ["O"],
        isPressed: this.#hasOverlay,
        run: () => { this.#hasOverlay = !this.#hasOverlay; },
      },
      zoomIn: { label: "Zoom in", keys: ["+", "="], repeats: true, isOff: this.zoom === MAX_ZOOM, run: zoomBy(2) },
      zoomOut: { label: "Zoom out", keys: ["-"], repeats: true, isOff: this.zoom === 1, run: zoomBy(0.5) },
    };
  }

  // About the middle of what is in view.
  zoomTo(zoom) {
    const { scrollLeft, scrollTop, clientWidth, clientHeight, scrollWidth, scrollHeight } = viewport();
    const middle = [(scrollLeft + clientWidth / 2) / scrollWidth, (scrollTop + clientHeight / 2) / scrollHeight];
    this.zoom = clamped(zoom, 1, MAX_ZOOM);
    redraw(() => centreOn(middle));
  }

  buttons(shown) {
    const { overlay, zoomOut, zoomIn } = this.commands(shown);
    return [button(overlay), button(zoomOut, { face: "−" }), button(zoomIn, { face: "+" })];
  }

  // A `tool` takes the pointer: it has the figure's `properties`, and `marks` to draw on it.
  draw({ scene, objects, colours, selected }, tool) {
    const visible = objects.filter((each) => each === selected || (this.#hasOverlay && !each.isDeleted));
    const handlers = ({ key }) => ({
      "data-selected": key === selected?.key,
      "data-hovered": key === this.#hovered,
      onclick: () => this.onSelect(key === selected?.key ? null : key),
      ...this.#hovering(key),
    });
    const extras = [h("span", {}, labels(scene, visible, colours, [selected?.key, this.#hovered])), tool?.marks];
    const mode = tool ? "pointing" : selected && "selecting";
    const properties = { id: "stage", class: mode, tabindex: -1, ...tool?.properties };
    const focus = tool?.focus ?? (selected && middleOf(selected, scene));
    return h("div.viewport", { style: { "--zoom": this.zoom }, ondraw: () => this.#keepInView(focus) },
      figure(scene, visible, colours, { handlers, extras, properties }),
    );
  }

  list({ objects, colours, selected }) {
    const row = (object) => h("li", { key: object.key },
      h("button", {
        class: object.isDeleted && "deleted",
        "aria-pressed": object === selected,
        onclick: () => this.onSelect(object.key),
        ...this.#hovering(object.key),
      },
        h("span.swatch", { style: { background: colours.get(object.name) ?? "none" } }),
        h("span.cut.name", { class: object.isUnknown && "unknown", title: object.name }, object.caption),
        h("small.cut", {}, noteOn(object)),
      ),
    );
    return h("ul.objects", { "aria-label": "Objects" }, objects.toSorted(byKind).map(row));
  }

  #hovering(key) {
    return { onpointerenter: () => { this.#hovered = key; }, onpointerleave: () => { this.#hovered = null; } };
  }

  #centred = "";

  // Only when it moves, so that the user can scroll away from it.
  #keepInView(focus) {
    const wanted = String(focus && [focus, this.zoom]);
    if (focus && wanted !== this.#centred) centreOn(focus);
    this.#centred = wanted;
  }
}

const viewport = () => document.querySelector(".viewport");

const middleOf = ({ box: [x, y, width, height] }, scene) =>
  [(x + width / 2) / scene.width, (y + height / 2) / scene.height];

function centreOn([x, y]) {
  const { scrollWidth, scrollHeight, clientWidth, clientHeight } = viewport();
  viewport().scrollTo(x * scrollWidth - clientWidth / 2, y * scrollHeight - clientHeight / 2);
}

function noteOn({ isDeleted, isAdded, name, modelName, score }) {
  if (isDeleted) return "deleted";
  if (isAdded) return "added";
  return name === modelName ? score.toFixed(2) : `was ${modelName}`;
}
