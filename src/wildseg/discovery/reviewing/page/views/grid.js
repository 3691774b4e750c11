// All photos at a glance. A video has one card, which shows the first of its frames that passes the filters.

import { cells, derived } from "../data/cells.js";
import { filters, lookSearch, passing } from "../data/filters.js";
import { isChecked, isCorrected, objectsIn } from "../data/objects.js";
import { pictures, unknowns } from "../data/run.js";
import { Scenes } from "../data/scenes.js";
import { address, visit } from "../ui/address.js";
import { button } from "../ui/commands.js";
import { h } from "../ui/dom.js";
import { paged } from "../ui/pager.js";
import { counted, number } from "../ui/words.js";
import { coloursOf } from "./colours.js";
import { FilterBar } from "./filter-bar.js";
import { figure } from "./figure.js";

const PAGE = 48;

const scenes = new Scenes("card", { lanes: 3, capacity: 10 * PAGE });
const stacks = derived((listed) => [...Map.groupBy(listed, (picture) => picture.video ?? picture).values()]);

// The grid's address, on the page that holds `picture`.
export function gridAround(picture) {
  const place = stacks(passing()).findIndex((stack) => stack.includes(picture));
  return { ...filters(), page: place >= PAGE ? Math.floor(place / PAGE) + 1 : null };
}

export class GridView {
  #filterBar = new FilterBar();

  #page() {
    return paged(stacks(passing()), PAGE, address.page, (page) => visit({ ...address, page }));
  }

  commands() {
    const step = (label, key, across, down) => ({
      label,
      keys: [key],
      repeats: true,
      run: () => moveFocus(across, down),
    });
    return {
      left: step("Previous picture", "←", -1, 0),
      right: step("Next picture", "→", 1, 0),
      up: step("Row above", "↑", 0, -1),
      down: step("Row below", "↓", 0, 1),
      ...this.#page().commands,
      ...this.#filterBar.commands(),
      byLook: {
        label: "Search unknown objects by look",
        keys: ["L"],
        isOff: !address.text || !unknowns.size,
        isPressed: Boolean(lookSearch()),
        run: () => visit({ ...filters(), by: lookSearch() ? null : "look" }),
      },
    };
  }

  draw() {
    const { items, page, pager } = this.#page();
    const { byLook } = this.commands();
    scenes.want(items.map(([first]) => first));
    return h("main.grid", { key: "grid" },
      h("div.toolbar", {},
        this.#filterBar.draw(),
        !byLook.isOff && button(byLook),
        h("span.quiet.rest", { id: "count" }, tally()),
        pager,
      ),
      h("div.scroller", { key: `page ${page}` }, items.length ? h("ul.cards", {}, items.map(card)) : whyEmpty()),
    );
  }
}

function tally() {
  const share = passing().length < pictures.length ? `${number(passing().length)} of ` : "";
  return `${share}${counted(pictures.length, "picture")} · ${number(cells().checked.size)} checked`;
}

function whyEmpty() {
  const search = lookSearch();
  if (search?.error) return h("p.empty.fault", {}, search.error);
  if (search && !search.found) {
    return h("p.empty", {}, "Searching… The first search downloads a model, and looks at every unknown object.");
  }
  return h("p.empty", {}, "No picture matches.");
}

function card(stack) {
  const [picture] = stack;
  const scene = scenes.get(picture);
  const objects = scene?.segments ? objectsIn(picture, scene).filter((each) => !each.isDeleted) : [];
  const things = objects.filter((each) => each.isThing).sort((a, b) => b.isUnknown - a.isUnknown);
  const captions = [...new Map(things.map((each) => [each.caption, each.isUnknown]))];
  const badges = [
    picture.video && `▶ ${counted(stack.length, "frame")}`,
    stack.some(isCorrected) && "corrected",
    stack.every(isChecked) && "✓ checked",
  ];
  return h("li", { key: picture.name },
    h("button.card", { onclick: () => visit({ view: "picture", picture: picture.name, ...filters() }) },
      h("span.frame", {},
        scene?.segments ? figure(scene, things, coloursOf(picture)) : h("small", {}, scene?.error),
        h("span.badges", {}, badges.filter(Boolean).map((text) => h("span", {}, text))),
      ),
      h("span.cut", {}, picture.video?.name ?? picture.file),
      h("small.cut", {}, captions.map(([text, isUnknown]) => h("span", { class: isUnknown && "unknown" }, text))),
    ),
  );
}

function moveFocus(across, down) {
  const cards = [...document.querySelectorAll(".card")];
  const columns = cards.filter((each) => each.offsetTop === cards[0].offsetTop).length;
  const place = cards.indexOf(document.activeElement);
  cards[place < 0 ? 0 : place + across + down * columns]?.focus();
}
