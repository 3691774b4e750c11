import { $, ask, element, showView } from "./common.js";

const PAGE = 120; // rows and thumbnails come this many at a time, so that thousands stay quick

let groups = [];
let current = null; // a group's id
let marked = null; // the id of a group that waits to be merged
let [groupLimit, objectLimit] = [PAGE, PAGE];
let edits = Promise.resolve(); // one at a time, each seeing the result of the last
let handlers = {};

export function setHandlers(given) { handlers = given; }

export function setGroups(state) {
  const place = groups.findIndex((group) => group.id === current);
  groups = state.groups;
  if (!find(current)) current = groups[Math.min(Math.max(place, 0), groups.length - 1)]?.id;
  if (!find(marked)) marked = null;
  $("undo").disabled = !state.can_undo;
  $("group-count").textContent = groups.reduce((sum, group) => sum + group.objects.length, 0);
  render();
}

export function openGroup(id) {
  showView("groups");
  [current, objectLimit] = [id, PAGE];
  groupLimit = Math.max(groupLimit, groups.indexOf(find(id)) + 1);
  render();
  $("scroller").scrollTop = 0;
  $("group-list").querySelector('[aria-current="true"]')?.focus();
}

const find = (id) => groups.find((group) => group.id === id);
const titleOf = (group) => group.name ?? `Group ${group.id}`;
const counted = (count) => `${count.toLocaleString("en")} object${count === 1 ? "" : "s"}`;
const thumbnail = (number) => element("img", { src: `/crops/${number}`, alt: "", loading: "lazy" });
const openers = () => [...$("objects").querySelectorAll(".open")];

function render() {
  const group = find(current);
  $("no-groups").hidden = Boolean(group);
  $("naming").hidden = $("merge").hidden = !group;
  $("group-list").replaceChildren(...groups.slice(0, groupLimit).map(groupRow));
  $("more-groups").hidden = groups.length <= groupLimit;
  $("objects").replaceChildren(...(group?.objects.slice(0, objectLimit).map(objectTile) ?? []));
  $("more-objects").hidden = !group || group.objects.length <= objectLimit;
  $("name").value = group?.name ?? "";
  $("group-facts").textContent = group ? `${counted(group.objects.length)} · mean score ${group.score.toFixed(2)}` : "";
  const action = marked === null ? "Merge…" : marked === current ? "Now pick the other group" : `Merge ${titleOf(find(marked))} into this`;
  $("merge").replaceChildren(`${action} `, element("kbd", {}, "M"));
}

function groupRow(group) {
  const label = element("span", { className: "label" }, titleOf(group), element("small", {}, counted(group.objects.length)));
  const properties = { ariaCurrent: group.id === current, className: group.id === marked ? "marked" : "", tabIndex: group.id === current ? 0 : -1 };
  return element("li", {}, element("button", { ...properties, onclick: () => openGroup(group.id) }, thumbnail(group.objects[0]), label));
}

function objectTile(number, place) {
  const open = { className: "open", ariaLabel: `Object ${place + 1}: see its picture`, onclick: () => handlers.openObject(number) };
  const remove = { className: "remove", title: "Remove from the group", tabIndex: -1, onclick: () => removeObject(place) };
  return element("li", {}, element("button", open, thumbnail(number)), element("button", remove, "✕"));
}

function edit(path, value, afterwards = () => {}) {
  const done = edits.then(async () => {
    setGroups(await ask(path, value));
    afterwards();
    await handlers.changed();
  });
  edits = done.catch(() => {});
  return done;
}

function removeObject(place) {
  if (place < 0) return undefined;
  return edit(`groups/${current}/remove`, find(current).objects[place], () => (openers()[place] ?? openers().at(-1))?.focus());
}

function merge() {
  const other = marked;
  marked = other === null ? current : null;
  render();
  return other === null || other === current ? undefined : edit(`groups/${current}/merge`, other);
}

function stepGroup(step) {
  const group = groups[groups.indexOf(find(current)) + step];
  if (group) openGroup(group.id);
}

function stepObject(step) {
  const place = Math.max(openers().indexOf(document.activeElement) + step, 0);
  if (place >= objectLimit) $("more-objects").click();
  openers()[place]?.focus();
}

$("naming").onsubmit = (event) => {
  event.preventDefault();
  $("name").blur();
  edit(`groups/${current}/name`, $("name").value);
};
$("merge").onclick = merge;
$("undo").onclick = () => edit("undo", null);
$("more-groups").onclick = () => { groupLimit += PAGE; render(); };
$("more-objects").onclick = () => { objectLimit += PAGE; render(); };

export const keys = {
  arrowup: () => stepGroup(-1),
  arrowdown: () => stepGroup(1),
  arrowleft: () => stepObject(-1),
  arrowright: () => stepObject(1),
  x: () => removeObject(openers().indexOf(document.activeElement)),
  n: () => $("name").select() ?? $("name").focus(),
  m: merge,
  u: () => $("undo").click(),
};
