// Which pictures the address asks for: by `class`, by `state`, and by a search for `text`.

import { address } from "../ui/address.js";
import { redraw } from "../ui/dom.js";
import { folded } from "../ui/words.js";
import { derived } from "./cells.js";
import { isChecked, isCorrected, isDeleted, namesIn } from "./objects.js";
import { pictures, unknowns } from "./run.js";
import { ask } from "./server.js";

const LIKELY_SCORE = 0.5;
const NEAREST = 12; // shown even where few are likely

export const STATES = new Map([
  ["unchecked", { label: "Not checked", test: (picture) => !isChecked(picture) }],
  ["checked", { label: "Checked", test: isChecked }],
  ["corrected", { label: "Corrected", test: isCorrected }],
]);

// The fields of the address that go along from view to view.
export const filters = () => ({ class: address.class, state: address.state, text: address.text, by: address.by });

let search = {};

// The search of unknown objects by their looks, if the address asks for one: { found } or { error } once it ends.
export function lookSearch() {
  const { text, by } = address;
  if (!text || by !== "look") {
    if (search.error) search = {};
    return null;
  }
  if (search.text !== text) {
    const mine = { text };
    search = mine;
    ask("find", { query: { text }, body: null })
      .then(({ matches }) => matches.filter(([, score], place) => score >= LIKELY_SCORE || place < NEAREST))
      .then((likely) => { mine.found = [...new Set(likely.map(([key]) => unknowns.get(key).picture))]; })
      .catch((error) => { mine.error = error.message; })
      .finally(() => redraw());
  }
  return search;
}

const NONE = [];

// All that could pass, in their order.
export const candidates = () => (lookSearch() ? (search.found ?? NONE) : pictures);

function wordsOf(picture) {
  const guesses = picture.objects.map(({ key }) => !isDeleted(key) && unknowns.get(key)?.guess).filter(Boolean);
  return folded([picture.video?.name ?? picture.file, ...namesIn(picture), ...guesses].join("\n"));
}

const passingWith = derived((listed, name, state, text) => {
  const tests = [
    name && ((picture) => namesIn(picture).includes(name)),
    STATES.get(state)?.test,
    text && ((picture) => wordsOf(picture).includes(folded(text))),
  ];
  return tests.filter(Boolean).reduce((left, test) => left.filter(test), listed);
});

export const passing = () => passingWith(candidates(), address.class, address.state, !lookSearch() && address.text);

// The next passing picture in a direction, from one that need not pass.
export function neighbour(picture, step) {
  const listed = candidates();
  const place = listed.indexOf(picture);
  const passes = passingSet(passing());
  for (let next = place + step; listed[next]; next += step) if (passes.has(listed[next])) return listed[next];
  return null;
}

const passingSet = derived((listed) => new Set(listed));

// [name, pictures], the commonest first.
export const classCounts = derived(() => {
  const counts = new Map();
  for (const picture of pictures) {
    for (const name of new Set(namesIn(picture))) counts.set(name, (counts.get(name) ?? 0) + 1);
  }
  return [...counts].sort((a, b) => b[1] - a[1]);
});
