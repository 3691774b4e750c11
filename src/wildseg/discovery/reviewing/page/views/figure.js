// A photo with its objects drawn over it. Names are the browser's own text, so every script has its glyphs.

import { h } from "../ui/dom.js";
import { percent } from "../ui/numbers.js";

// In shares of the picture, of which a label takes more on a phone.
const labelRoom = () => (innerWidth < 760 ? [0.4, 0.07] : [0.1, 0.04]);

const paths = new WeakMap();

function pathOf(rings) {
  if (!paths.has(rings)) paths.set(rings, rings.map((ring) => `M${ring.join(" ")}Z`).join(""));
  return paths.get(rings);
}

const boxArea = ({ box }) => box[2] * box[3];

// Objects lie over stuff, and smaller ones over larger ones, as in the saved labels.
const byDepth = (a, b) => a.isThing - b.isThing || boxArea(b) - boxArea(a);

// `handlers(object)` gives further properties of its shape; `extras` lie on top.
export function figure(scene, objects, colours, { handlers, extras, properties } = {}) {
  const shape = (object) => h("path", {
    key: object.key,
    d: pathOf(object.rings),
    class: object.isUnknown ? "unknown" : object.isThing ? "thing" : "stuff",
    style: { color: colours.get(object.name) },
    ...handlers?.(object),
  });
  return h("span.figure", { ...properties, style: { "--ratio": scene.width / scene.height } },
    scene.photo && h("img", { src: scene.photo, alt: "", decoding: "sync", draggable: "false" }),
    h("svg", { viewBox: `-0.5 -0.5 ${scene.width} ${scene.height}` }, objects.toSorted(byDepth).map(shape)),
    extras,
  );
}

// For the `marked` objects, and for as many other things as there is room.
export function labels(scene, objects, colours, marked) {
  const placed = [];
  const room = labelRoom();
  const rank = (object) => 2 * marked.includes(object.key) + object.isUnknown;
  for (const object of objects.toSorted((a, b) => rank(b) - rank(a) || boxArea(b) - boxArea(a))) {
    const [left, top, width] = object.box;
    const at = [(left + width / 2) / scene.width, top / scene.height];
    const isFree = placed.every((other) => at.some((share, axis) => Math.abs(share - other.at[axis]) > room[axis]));
    if (isFree && (object.isThing || marked.includes(object.key))) placed.push({ object, at });
  }
  return placed.map(({ object, at: [x, y] }) => {
    const style = { "--x": percent(x), "--y": percent(y), "border-color": colours.get(object.name) };
    return h("span.label.cut", { key: `label ${object.key}`, style }, object.caption);
  });
}
