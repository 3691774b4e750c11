// The classes in use. Each has one spelling.

import { folded } from "../ui/words.js";
import { cells, derived } from "./cells.js";
import { groups } from "./groups.js";
import { modelClasses, UNKNOWN } from "./run.js";

export const MAX_NAME_LENGTH = 100;

// The user's own come first.
export const classNames = derived(() => {
  const given = [...cells().class.values(), ...cells().name.values()].reverse();
  return [...new Set([...given, ...modelClasses.keys()])].filter((name) => name && name !== UNKNOWN);
});

// As the class is spelt, if there is one of that name.
export const spelt = (name) => [...classNames(), UNKNOWN].find((each) => folded(each) === folded(name)) ?? name;

// Why a tidy name cannot be a class's, if it cannot.
export function faultOf(name) {
  if (folded(name) === UNKNOWN) return "“unknown” is what objects are called until they have a name.";
  if (/\p{C}/u.test(name)) return "A name cannot hold invisible characters.";
  if ([...name].length > MAX_NAME_LENGTH) return `A name has at most ${MAX_NAME_LENGTH} letters.`;
  return null;
}

// What else goes by the name that is typed for `group`: { spelling, explanation }, and any `other` group.
export function clashOf(name, group) {
  if (!name || name === group.name) return null;
  const isAlike = (each) => folded(each) === folded(name);
  const other = groups().find((each) => each.id !== group.id && isAlike(each.name));
  if (other) return { other, spelling: other.name, explanation: `Another group is called “${other.name}”.` };
  const known = modelClasses.get(name) ?? [...modelClasses.values()].find((each) => isAlike(each.name));
  if (known) {
    const kind = known.isthing ? "a kind of object" : "background, which can be trained but not taught";
    return { spelling: known.name, explanation: `The model already knows “${known.name}”, as ${kind}.` };
  }
  const spelling = [...cells().class.values()].find((each) => isAlike(each) && each !== name);
  return spelling ? { spelling, explanation: `Other objects are called “${spelling}”.` } : null;
}
