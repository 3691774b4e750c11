// Objects as they stand after the user's work, and the corrections that change them.

import { cells, derived } from "./cells.js";
import { edit } from "./edits.js";
import { groupOf, moving, returning } from "./groups.js";
import { modelClasses, UNKNOWN, unknowns } from "./run.js";

// `object` is the model's: { key, name }.
export function nameOf({ key, name }) {
  const own = cells().class.get(key);
  if (own && own !== UNKNOWN) return own;
  return (name === UNKNOWN && groupOf(key)?.name) || own || name;
}

export const isDeleted = (key) => cells().deleted.has(key);

export const isChecked = (picture) => cells().checked.has(picture.name);

const added = derived(() => Map.groupBy(cells().outline.keys(), (key) => key.slice(0, key.lastIndexOf("#"))));

const addedTo = (picture) => (added().get(picture.name) ?? []).map((key) => ({ key, name: UNKNOWN }));

// The names in a picture or a video, one for each object.
export function namesIn(source) {
  const objects = [...source.objects, ...(source.frames ?? [source]).flatMap(addedTo)];
  return objects.filter(({ key }) => !isDeleted(key)).map(nameOf);
}

export function isCorrected(picture) {
  return added().has(picture.name) || picture.objects.some(({ key }) => isDeleted(key) || cells().class.has(key));
}

// A segment of the server's, ready to draw.
export function drawable(segment, key, name = segment.name) {
  const isThing = Boolean(modelClasses.get(name)?.isthing ?? true);
  const isUnknown = name === UNKNOWN;
  const caption = isUnknown && segment.guess ? `${segment.guess}?` : name;
  return { ...segment, key, name, modelName: segment.name, caption, isThing, isUnknown };
}

// The objects of a picture whose `scene` has arrived, the deleted ones among them.
export function objectsIn(picture, scene) {
  const found = scene.segments.map((segment) => ({ ...segment, key: picture.keyOf(segment.id) }));
  const outlined = addedTo(picture).map((object) => {
    const { rings } = cells().outline.get(object.key);
    return { ...object, rings, box: boxOf(rings), isAdded: true };
  });
  return [...found, ...outlined].map((each) => ({
    ...drawable(each, each.key, nameOf(each)),
    isDeleted: isDeleted(each.key),
  }));
}

function boxOf(rings) {
  const [xs, ys] = [0, 1].map((axis) => rings.flat().filter((_, place) => place % 2 === axis).sort((a, b) => a - b));
  return [xs[0], ys[0], xs.at(-1) - xs[0] + 1, ys.at(-1) - ys[0] + 1];
}

// A corrected object leaves its group, so that the group teaches only what its name says.
const leaving = (key) => (groupOf(key) ? moving([key], null) : {});

export function setClass({ key, name: old, modelName }, name) {
  if (name === old) return;
  edit(`Change ${old} to ${name}`, { ...leaving(key), [`class/${key}`]: name === modelName ? null : name });
}

export function deleteObject({ key, name }) {
  edit(`Delete ${name}`, { ...leaving(key), [`deleted/${key}`]: true });
}

export function restoreObject({ key, name }) {
  const wasGrouped = unknowns.has(key) && !cells().class.has(key) && !groupOf(key) && cells().name.size;
  edit(`Restore ${name}`, { ...(wasGrouped ? returning([key]) : {}), [`deleted/${key}`]: null });
}

export const newKey = (picture) => `${picture.name}#a${crypto.randomUUID().slice(0, 8)}`;

export const promptOf = (key) => cells().outline.get(key)?.prompt;

export function setOutline(key, rings, prompt) {
  edit(promptOf(key) ? "Change an outline" : "Add an object", { [`outline/${key}`]: { rings, prompt } });
}

export function setChecked(picture, checked) {
  const title = `Mark ${picture.title} as ${checked ? "checked" : "unchecked"}`;
  edit(title, { [`checked/${picture.name}`]: checked || null });
}
