// The user's work, as the named cells that work.py describes. An edit shows at once, and waits in `unsent`
// until the server has it on disk. That list outlasts a reload.

import { redraw } from "../ui/dom.js";
import { run } from "./run.js";
import { ask } from "./server.js";

const KINDS = ["name", "guess", "group", "home", "class", "deleted", "outline", "checked"];
const POLL_MS = 1000;
const PATIENCE_MS = 15_000;
const STORED = `unsent edits of ${run.id}`;

export const unsent = JSON.parse(sessionStorage.getItem(STORED)) ?? []; // { title, changes }
export const refused = new Set(); // edits, each with its `error`, until the user has seen them
export const link = { trouble: null, isGrouped: false };

let saved = new Map();
let revision = "";
let version = 0;
let syncing = null;

// A getter whose value is worked out again only when the cells or its arguments have changed.
export function derived(compute) {
  let inputs = [];
  let value;
  return (...given) => {
    const now = [version, ...given];
    if (now.some((input, place) => input !== inputs[place])) value = compute(...given);
    inputs = now;
    return value;
  };
}

// A Map for each kind of cell, by what follows the kind in the cell's name.
export const cells = derived(() => {
  const kinds = Object.fromEntries(KINDS.map((kind) => [kind, new Map()]));
  const put = (value, cell) => {
    const slash = cell.indexOf("/");
    kinds[cell.slice(0, slash)].set(cell.slice(slash + 1), value);
  };
  saved.forEach(put);
  for (const [cell, , value] of unsent.flatMap((edit) => edit.changes)) put(value, cell);
  for (const kind of Object.values(kinds)) kind.forEach((value, key) => value === null && kind.delete(key));
  return kinds;
});

export function send(edit) {
  unsent.push(edit);
  noteChange();
  sync();
}

export function startSyncing({ isPaused }) {
  setInterval(() => (link.trouble || !isPaused()) && sync(), POLL_MS);
}

// Settles once all edits are answered, or `link.trouble` says why they are not.
export function sync() {
  syncing ??= exchangeAll().then(() => null, (error) => error.message).then((trouble) => {
    syncing = null;
    if (trouble !== link.trouble) redraw();
    link.trouble = trouble;
  });
  return syncing;
}

async function exchangeAll() {
  do await exchange(unsent[0]);
  while (unsent.length);
}

async function exchange(edit) {
  const askWith = (body) => ask("work", { query: { since: revision }, body, signal: AbortSignal.timeout(PATIENCE_MS) });
  const answer = await askWith(edit?.changes).catch(async (error) => {
    if (!edit || error.mayPass) throw error;
    const newest = await askWith(undefined);
    refused.add(Object.assign(edit, { error }));
    return newest;
  });
  if (link.isGrouped && !answer.isGrouped) throw new Error("wildseg review is starting");
  if (!edit && answer.revision === revision && answer.isGrouped === link.isGrouped) return;
  if (edit) unsent.shift();
  if (answer.isWhole) saved = new Map();
  for (const [cell, value] of answer.cells) saved.set(cell, value);
  revision = answer.revision;
  link.isGrouped = answer.isGrouped;
  noteChange();
}

function noteChange() {
  version += 1;
  redraw(() => sessionStorage.setItem(STORED, JSON.stringify(unsent)));
}

await sync();
