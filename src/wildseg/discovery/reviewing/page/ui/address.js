// The view, as the part of the address after "#": reload and Back bring it back.

import { redraw } from "./dom.js";

const WRITE_MS = 120; // browsers refuse a page that rewrites its address at a video's frame rate

const read = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
const listeners = [];
let timer = null;

export let address = read();

export const onMove = (listener) => listeners.push(listener);

// Back returns from it. An empty value is left out.
export function visit(fields) {
  const previous = address;
  history.replaceState(null, "", written(previous));
  move(fields);
  if (written(address) !== written(previous)) history.pushState(null, "", written(address));
}

// A step within a view, which Back passes over.
export function amend(changes) {
  move({ ...address, ...changes });
  if (!timer) writeAndWait();
}

function writeAndWait() {
  timer = null;
  if (written(read()) === written(address)) return;
  history.replaceState(null, "", written(address));
  timer = setTimeout(writeAndWait, WRITE_MS);
}

function move(fields) {
  const filled = Object.entries(fields).filter(([, value]) => value || value === 0);
  address = Object.fromEntries(filled.map(([name, value]) => [name, String(value)]));
  for (const listener of listeners) listener();
  redraw();
}

const written = (fields) => `#${new URLSearchParams(fields)}`;

addEventListener("popstate", () => move(read()));
