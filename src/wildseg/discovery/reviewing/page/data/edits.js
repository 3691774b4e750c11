// Edits, and their undoing. Each tab undoes only its own.

import { address, amend } from "../ui/address.js";
import { clearMessage, say } from "../ui/messages.js";
import { cells, send } from "./cells.js";

const done = [];
const undone = [];

function valueOf(cell) {
  const [kind] = cell.split("/", 1);
  return cells()[kind].get(cell.slice(kind.length + 1)) ?? null;
}

// `values` holds the new value of each cell. One that is given unchanged must not have changed elsewhere.
export function edit(title, values) {
  const changes = Object.entries(values).map(([cell, value]) => [cell, valueOf(cell), value]);
  if (changes.every(([, old, value]) => old === value)) return;
  clearMessage();
  undone.length = 0;
  done.push({ title, action: title, changes, place: address });
  send(done.at(-1));
}

const latest = (edits) => edits.findLast((each) => !each.error);

function reverse(from, to, verb) {
  const [{ action, changes, place }] = from.splice(from.indexOf(latest(from)));
  const title = `${verb}: ${action}`;
  to.push({ title, action, changes: changes.map(([cell, old, value]) => [cell, value, old]), place });
  send(to.at(-1));
  amend({ ...Object.fromEntries(Object.keys(address).map((field) => [field, null])), ...place });
  say(title);
}

export const historyCommands = () => ({
  undo: { label: "Undo", keys: ["U", "Ctrl+Z"], isOff: !latest(done), run: () => reverse(done, undone, "Undo") },
  redo: {
    label: "Redo", keys: ["Shift+U", "Ctrl+Shift+Z"], isOff: !latest(undone), run: () => reverse(undone, done, "Redo"),
  },
});
