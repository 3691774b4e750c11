// The groups of unknown objects: naming them, and sorting their objects.

import { link } from "../data/cells.js";
import { groups, merge, move, remove, restore, split, strays } from "../data/groups.js";
import { cropOf } from "../data/run.js";
import { address, amend, visit } from "../ui/address.js";
import { button } from "../ui/commands.js";
import { focusSoon, h } from "../ui/dom.js";
import { say } from "../ui/messages.js";
import { paged } from "../ui/pager.js";
import { counted } from "../ui/words.js";
import { pickGroup, pickName } from "./group-picker.js";
import { NameField } from "./name-field.js";
import { Tiles } from "./tiles.js";

const PAGE = 50;
const REMOVED = "removed";

// The groups, and last the objects that are in none.
const entries = () => [...groups(), { id: REMOVED, title: "Removed", keys: strays() }];

// The one in the address; if that is gone, the one that has taken its place.
function current() {
  const wanted = Number(address.group) || 0;
  const group = groups().find(({ id }) => id >= wanted) ?? groups().at(-1);
  return address.group === REMOVED || !group ? entries().at(-1) : group;
}

const at = (entry) => ({ group: entry.id, page: null });

export class GroupsView {
  #name = null;
  #tiles = null;

  close() {
    this.#name?.commit();
  }

  #opened() {
    const group = current();
    if (group.id !== this.#name?.id) {
      this.close();
      this.#name = new NameField(group.id);
      this.#tiles = new Tiles();
    }
    return group;
  }

  commands() {
    const group = this.#opened();
    const isReal = group.id !== REMOVED;
    const chosen = this.#tiles.chosen(group.keys);
    const listed = entries();
    const step = (label, key, by) => {
      const next = listed[listed.findIndex(({ id }) => id === group.id) + by];
      return { label, keys: [key], repeats: true, run: () => next && amend(at(next)) };
    };
    const onChosen = (label, key, isOffered, act) => ({
      label,
      keys: [key],
      isOff: !isOffered || !chosen.length,
      run: async () => {
        if ((await act(chosen)) !== false) this.#tiles.letGo();
      },
    });
    return {
      above: step("Previous group", "↑", -1),
      below: step("Next group", "↓", 1),
      name: { label: "Name the group", keys: ["N"], isOff: !isReal, run: () => focusSoon("#name") },
      accept: {
        label: group.guess ? `Call it “${group.guess}”` : "Take the guessed name",
        keys: ["Y"],
        isOff: !group.guess || Boolean(group.name),
        run: () => this.#name.commit(group.guess),
      },
      merge: { label: "Merge…", keys: ["M"], isOff: !isReal || groups().length < 2, run: () => mergeAway(group) },
      remove: onChosen("Remove", "X", isReal, remove),
      restore: onChosen("Restore", "R", !isReal, restore),
      move: onChosen("Move…", "V", groups().some(({ id }) => id !== group.id), (keys) => moveAway(keys, group)),
      split: onChosen("Split off", "S", !isReal || chosen.length < group.keys.length, splitOff),
      ...this.#tiles.commands(group.keys),
    };
  }

  draw() {
    if (!link.isGrouped) {
      return h("main", { key: "waiting" }, h("p.empty", {}, "The unknown objects are being grouped…"));
    }
    const group = this.#opened();
    const commands = this.commands();
    const isReal = group.id !== REMOVED;
    const { field, clash } = isReal ? this.#name.draw(group) : {};
    const action = isReal
      ? { label: "Remove from the group", face: "✕", run: (key) => remove([key]) }
      : { label: "Restore to its group", face: "↩", run: (key) => restore([key]) };
    const chosen = this.#tiles.chosen(group.keys).length;
    const facts = `${counted(group.keys.length, "object")}${chosen ? ` · ${chosen} selected` : ""}`;
    return h("main.groups", { key: "groups" },
      sidebar(group),
      h("section", {},
        h("div.toolbar", {},
          field ?? h("h2", {}, "Objects in no group"),
          !commands.accept.isOff && button(commands.accept),
          isReal && button(commands.merge),
          h("span.rest", {}),
          [isReal ? commands.remove : commands.restore, commands.move, commands.split].map((each) => button(each)),
        ),
        h("p.facts", { id: "facts", class: clash ? "fault" : "quiet", "aria-live": "polite" }, clash ?? facts),
        group.keys.length ? this.#tiles.draw(group.keys, action) : h("p.empty", {}, whyEmpty()),
      ),
    );
  }
}

const whyEmpty = () =>
  groups().length ? "Objects that you take out of a group wait here." : "These results have no unknown objects.";

let revealed = null;

function sidebar(opened) {
  const listed = entries();
  const place = listed.findIndex(({ id }) => id === opened.id);
  const turnTo = (page) => visit({ ...address, ...at(listed[(page - 1) * PAGE]) });
  const { items, pager } = paged(groups(), PAGE, place / PAGE + 1, turnTo);
  const reveal = (element) => {
    if (element !== revealed) element.scrollIntoView({ block: "nearest", inline: "nearest" });
    revealed = element;
  };
  const row = (entry) => h("li", { key: entry.id },
    h("button", {
      "aria-current": entry.id === opened.id,
      tabindex: entry.id === opened.id ? 0 : -1,
      ondraw: entry.id === opened.id && reveal,
      onclick: () => visit({ ...address, ...at(entry) }),
    },
      entry.id !== REMOVED && h("img", { src: cropOf(entry.keys[0]), alt: "", loading: "lazy" }),
      h("span.cut", {},
        h("span.name", { title: entry.title }, entry.title),
        h("small", {}, counted(entry.keys.length, "object"), !entry.name && entry.guess && ` · ${entry.guess}?`),
      ),
    ),
  );
  return h("aside", {}, h("ul.group-list", { "aria-label": "Groups" }, [...items, listed.at(-1)].map(row)), pager);
}

async function mergeAway(group) {
  const target = await pickGroup(`Merge ${group.title} with`, group);
  const name = target && (await pickName(target, group));
  if (name === undefined) return;
  merge(group, target, name);
  amend(at(target));
}

async function moveAway(keys, group) {
  const target = await pickGroup(`Move ${counted(keys.length, "object")} to`, group);
  if (target) move(keys, target);
  return Boolean(target);
}

function splitOff(keys) {
  const group = split(keys);
  visit({ ...address, ...at(group) });
  say(`${counted(keys.length, "object")} split off as ${group.title}`);
}
