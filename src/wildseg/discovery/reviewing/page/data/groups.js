// The groups of unknown objects, and the edits that change them.

import { counted } from "../ui/words.js";
import { cells, derived } from "./cells.js";
import { edit } from "./edits.js";
import { unknowns } from "./run.js";

// { id, name, guess, title, keys }, best first.
export const groups = derived(() => {
  const { name: names, guess: guesses, group: ids } = cells();
  const members = Map.groupBy(ids.keys(), (key) => ids.get(key));
  const described = [...members].map(([id, keys]) => {
    const name = names.get(String(id)) ?? "";
    return { id, keys, name, guess: guesses.get(String(id)), title: name || `Group ${id}` };
  });
  return described.sort((a, b) => a.id - b.id);
});

const byId = derived(() => new Map(groups().map((group) => [group.id, group])));

export const groupWithId = (id) => byId().get(id);

export const groupOf = (key) => groupWithId(cells().group.get(key));

// The unknown objects that are in no group: removed, deleted, or given a class of their own.
export const strays = derived(() => [...unknowns.keys()].filter((key) => !cells().group.has(key)));

const newId = () => (groups().at(-1)?.id ?? 0) + 1;

// The cells that put objects into the group `id`, which may be new, or with null into none.
export function moving(keys, id) {
  const values = id === null ? {} : { [`name/${id}`]: groupWithId(id)?.name ?? "" };
  for (const key of keys) {
    values[`group/${key}`] = id;
    values[`home/${key}`] = id === null ? groupOf(key).id : null;
    // In a group, an object takes the group's name.
    if (id !== null && cells().class.has(key)) values[`class/${key}`] = null;
    if (id !== null && cells().deleted.has(key)) values[`deleted/${key}`] = null;
  }
  for (const [source, leaving] of Map.groupBy(keys, groupOf)) {
    if (source?.keys.length !== leaving.length || source.id === id) continue;
    values[`name/${source.id}`] = null;
    for (const key of leaving) values[`home/${key}`] = null;
    for (const [key, home] of cells().home) if (home === source.id) values[`home/${key}`] = id;
  }
  return values;
}

// The cells that put strays back. Those whose group is gone make a new one.
export function returning(keys) {
  const byHome = Map.groupBy(keys, (key) => cells().home.get(key) ?? newId());
  return Object.assign({}, ...[...byHome].map(([id, each]) => moving(each, id)));
}

const objects = (keys) => counted(keys.length, "object");

export function rename(group, name) {
  const title = name ? `Name ${group.title} “${name}”` : `Clear the name “${group.name}”`;
  edit(title, { [`name/${group.id}`]: name });
}

export function remove(keys) {
  edit(`Remove ${objects(keys)} from ${groupOf(keys[0]).title}`, moving(keys, null));
}

export function restore(keys) {
  edit(`Restore ${objects(keys)}`, returning(keys));
}

export function move(keys, target) {
  edit(`Move ${objects(keys)} to ${target.title}`, moving(keys, target.id));
}

export function split(keys) {
  const id = newId();
  edit(`Split off ${objects(keys)}`, moving(keys, id));
  return groupWithId(id);
}

export function merge(group, target, name) {
  edit(`Merge ${group.title} into ${target.title}`, { ...moving(group.keys, target.id), [`name/${target.id}`]: name });
}
