import { groups } from "../data/groups.js";
import { cropOf } from "../data/run.js";
import { choose } from "../ui/dialog.js";
import { holds, number } from "../ui/words.js";

const SAMPLES = 3;

// A group other than `own`, or undefined. Those that are called or guessed the same come first.
export function pickGroup(title, own) {
  const isAlike = (group) => Boolean(own?.guess) && [group.name, group.guess].includes(own.guess);
  const others = groups().filter((group) => group.id !== own?.id).sort((a, b) => isAlike(b) - isAlike(a));
  const options = (text) => others
    .filter((group) => holds(`${group.title} ${group.guess ?? ""}`, text))
    .map((group) => ({
      label: group.name || !group.guess ? group.title : `${group.title} · ${group.guess}?`,
      value: group,
      detail: number(group.keys.length),
      pictures: group.keys.slice(0, SAMPLES).map(cropOf),
    }));
  return choose({ title, placeholder: "A group's name or number", options });
}

// The name for two groups that become one, or undefined.
export function pickName(first, second) {
  const names = [...new Set([first.name, second.name].filter(Boolean))];
  if (names.length < 2) return names[0] ?? "";
  const options = () => names.map((name) => ({ label: name, value: name }));
  return choose({ title: "Which name should the merged group have?", options });
}
