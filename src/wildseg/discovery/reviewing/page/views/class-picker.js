import { classNames, faultOf, spelt } from "../data/names.js";
import { modelClasses, UNKNOWN } from "../data/run.js";
import { choose } from "../ui/dialog.js";
import { folded } from "../ui/words.js";

// A class for `object`, or undefined. One that exists is offered in its own spelling, and never as new.
export function pickClass(object) {
  const options = (text) => {
    const typed = folded(text);
    const names = [...classNames(), UNKNOWN];
    const guess = object.guess && spelt(object.guess);
    const listed = guess ? [guess, ...names] : names;
    const ranked = [
      ...listed.filter((name) => folded(name) === typed),
      ...listed.filter((name) => ` ${folded(name)}`.includes(` ${typed}`)),
      ...(text && !faultOf(text) ? [spelt(text)] : []),
      ...listed.filter((name) => folded(name).includes(typed)),
    ];
    const detailOf = (name) => {
      if (name === guess) return "guessed";
      if (!names.includes(name)) return "new class";
      return modelClasses.get(name)?.isthing === 0 ? "background" : null;
    };
    return [...new Set(ranked)].map((name) => ({ label: name, value: name, detail: detailOf(name) }));
  };
  return choose({ title: "What is this?", placeholder: "A class, or a new name", options });
}
