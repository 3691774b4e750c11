// No two classes in one picture, or in one video, get like colours. Where it can, a class keeps its own.

import { derived } from "../data/cells.js";
import { namesIn } from "../data/objects.js";
import { modelClasses, UNKNOWN } from "../data/run.js";

const UNKNOWN_COLOUR = "#f0c";
// Far apart in OKLab, from each other and from the colour of unknown objects.
const PALETTE = [
  "#fc0", "#5bf", "#0f0", "#f20", "#00f", "#9fd", "#f9b", "#90d", "#070",
  "#b70", "#6b6", "#a04", "#17f", "#97c", "#088", "#458", "#652", "#828",
];
const FAVOURITES = 7; // the first ones differ in hue, so that even their tints do
const GOLDEN_ANGLE = 137.5;

const places = new Map([...modelClasses.keys()].map((name, place) => [name, place]));

// A Map from name to colour. The user's own classes choose last, so that a new one changes no other.
export function coloursFor(names) {
  const colours = new Map([[UNKNOWN, UNKNOWN_COLOUR]]);
  const free = new Set(PALETTE);
  const placeOf = (name) => places.get(name) ?? places.size;
  for (const name of [...new Set(names)].sort((a, b) => placeOf(a) - placeOf(b))) {
    if (colours.has(name)) continue;
    const own = PALETTE[placeOf(name) % FAVOURITES];
    const [spare = `oklch(75% 0.1 ${colours.size * GOLDEN_ANGLE})`] = free;
    colours.set(name, free.has(own) ? own : spare);
    free.delete(colours.get(name));
  }
  return colours;
}

const worked = derived(() => new Map());

export function coloursOf(picture) {
  const source = picture.video ?? picture;
  if (!worked().has(source)) worked().set(source, coloursFor(namesIn(source)));
  return worked().get(source);
}
