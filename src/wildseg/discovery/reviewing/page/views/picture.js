// One photo or frame, and its correction.

import { filters, neighbour, passing } from "../data/filters.js";
import { groupOf } from "../data/groups.js";
import { spelt } from "../data/names.js";
import { deleteObject, isChecked, objectsIn, restoreObject, setChecked, setClass } from "../data/objects.js";
import { pictures, picturesByName, UNKNOWN } from "../data/run.js";
import { Scenes } from "../data/scenes.js";
import { address, amend, visit } from "../ui/address.js";
import { button } from "../ui/commands.js";
import { focusSoon, h } from "../ui/dom.js";
import { number } from "../ui/words.js";
import { Adding } from "./adding.js";
import { pickClass } from "./class-picker.js";
import { coloursOf } from "./colours.js";
import { FilterBar } from "./filter-bar.js";
import { gridAround } from "./grid.js";
import { Player } from "./player.js";
import { Stage } from "./stage.js";

const FOLLOWING_ZOOM = 2;

const photos = new Scenes("photo", { lanes: 2, capacity: 12 });

const wanted = () => picturesByName.get(address.picture) ?? pictures[0];

export class PictureView {
  #stage = new Stage((object) => amend({ object, follow: null }));
  #filterBar = new FilterBar((chosen) => this.#filter(chosen));
  #source = null; // the photo or video on the stage
  #player = null;
  #adding = null;

  close() {
    this.#player?.pause();
  }

  // What is on the stage. While a video moves, that may lag behind the address.
  #shown() {
    const target = wanted();
    if (this.#source !== (target.video ?? target)) this.#turnTo(target);
    if (this.#adding?.picture !== target) this.#adding = null;
    if (!this.#player) photos.want([target, neighbour(target, 1)].filter((each) => each && !each.video));
    const { picture, scene } = this.#player?.nearest(target) ?? { picture: target, scene: photos.get(target) };
    const objects = scene?.segments ? objectsIn(picture, scene) : [];
    const selected = objects.find(({ key }) => key === address.object);
    const isSettled = picture === target && scene?.segments;
    return { picture, scene, objects, selected, colours: coloursOf(picture), isSettled };
  }

  #turnTo(picture) {
    this.close();
    this.#source = picture.video ?? picture;
    this.#player = picture.video ? new Player(picture.video) : null;
    this.#stage.zoom = picture.video && address.follow ? FOLLOWING_ZOOM : 1;
  }

  commands(shown = this.#shown()) {
    const stage = this.#stage.commands(shown);
    if (this.#adding) {
      const { overlay, zoomIn, zoomOut } = stage;
      const name = { label: "Name it", keys: ["Enter", "N"], run: () => this.#nameAdded() };
      const done = { label: "Done", keys: ["Esc", "A"], run: () => { this.#adding = null; } };
      return { ...this.#adding.commands(), name, done, overlay, zoomIn, zoomOut };
    }
    const step = (label, key, by) => {
      const next = this.#next(by);
      return { label, keys: [key], repeats: true, isOff: !next, run: () => this.#open(next) };
    };
    return {
      previous: step("Previous picture", "←", -1),
      next: step("Next picture", "→", 1),
      ...this.#player?.commands(wanted()),
      ...this.#objectCommands(shown),
      add: { label: "Add object", keys: ["A"], isOff: !shown.isSettled, run: () => this.#startAdding(shown.picture) },
      check: {
        label: isChecked(shown.picture) ? "✓ Checked" : "Mark checked",
        keys: ["C"],
        isPressed: isChecked(shown.picture),
        isOff: !shown.isSettled,
        run: () => this.#check(shown.picture),
      },
      ...stage,
      ...this.#filterBar.commands(),
      leave: { label: "All pictures", keys: ["Esc"], run: () => visit(gridAround(wanted())) },
    };
  }

  #objectCommands({ picture, selected }) {
    const isLive = selected && !selected.isDeleted;
    const group = selected && groupOf(selected.key);
    const isFollowing = Boolean(this.#player?.followed);
    return {
      setClass: { label: "Class…", keys: ["N"], isOff: !isLive, run: () => this.#chooseClass(selected) },
      accept: {
        label: selected?.guess ? `Call it “${selected.guess}”` : "Take the guessed name",
        keys: ["Y"],
        isOff: !isLive || !selected.isUnknown || !selected.guess,
        run: () => setClass(selected, spelt(selected.guess)),
      },
      markUnknown: {
        label: "Unknown",
        keys: ["K"],
        isOff: !isLive || selected.isUnknown,
        run: () => setClass(selected, UNKNOWN),
      },
      delete: { label: "Delete", keys: ["X", "Delete"], isOff: !isLive, run: () => deleteObject(selected) },
      restore: { label: "Restore", keys: ["R"], isOff: !selected?.isDeleted, run: () => restoreObject(selected) },
      reshape: {
        label: "Outline",
        keys: ["E"],
        isOff: !isLive || !selected.isAdded,
        run: () => this.#startAdding(picture, selected.key),
      },
      openGroup: {
        label: "Its group",
        keys: ["G"],
        isOff: !group,
        run: () => visit({ view: "groups", group: group.id, ...filters() }),
      },
      follow: {
        label: "Follow",
        keys: ["T"],
        isPressed: isFollowing,
        isOff: !isFollowing && (!this.#player || !isLive || selected.isAdded),
        run: () => {
          amend({ follow: isFollowing ? null : 1 });
          this.#stage.zoom = isFollowing ? 1 : FOLLOWING_ZOOM;
        },
      },
    };
  }

  draw() {
    const shown = this.#shown();
    const { picture, scene } = shown;
    const commands = this.commands(shown);
    const place = passing().indexOf(wanted());
    return h("main.picture", { key: "picture" },
      h("section", {},
        h("div.toolbar", {},
          this.#adding ? addingBar(commands) : pictureBar(commands),
          this.#stage.buttons(shown),
        ),
        scene?.segments
          ? this.#stage.draw(shown, this.#adding?.tool())
          : h("div.viewport", {}, h("p.empty", { class: scene && "fault" }, scene?.error ?? "Loading…")),
        this.#player?.draw(wanted()),
      ),
      h("aside", {},
        h("h2", { id: "title" }, picture.title),
        h("p.quiet", {},
          place >= 0 ? `${number(place + 1)} of ${number(passing().length)}` : "Outside the filter",
          scene?.photo === null && " · The source has moved or changed, so only its labels show.",
        ),
        this.#adding
          ? h("p.actions", { id: "hint" }, this.#adding.hint)
          : objectBar(this.#objectCommands(shown), picture),
        this.#stage.list(shown),
        this.#filterBar.draw(),
      ),
    );
  }

  #next(step) {
    const { frame } = wanted();
    const followed = this.#player?.followed;
    if (!followed) return neighbour(wanted(), step);
    return step > 0 ? followed.find((each) => each.frame > frame) : followed.findLast((each) => each.frame < frame);
  }

  #open(picture) {
    const isSameVideo = picture.video && picture.video === wanted().video;
    amend({ picture: picture.name, ...(isSameVideo ? {} : { object: null, follow: null }) });
  }

  #filter(chosen) {
    visit({ view: "picture", picture: wanted().name, ...chosen });
    const nearest = passing().includes(wanted()) ? wanted() : (neighbour(wanted(), 1) ?? passing()[0]);
    if (nearest) this.#open(nearest);
  }

  #check(picture) {
    setChecked(picture, !isChecked(picture));
    const next = isChecked(picture) && this.#next(1);
    if (next) this.#open(next);
  }

  async #chooseClass(object) {
    this.#player?.pause();
    const name = await pickClass(object);
    if (name) setClass(object, name);
  }

  #startAdding(picture, key) {
    this.#player?.pause();
    this.#adding = new Adding(picture, key, (object) => address.picture === picture.name && amend({ object }));
    amend({ object: key, follow: null });
    focusSoon("#stage");
  }

  // The name can be typed while the outline is still on its way.
  async #nameAdded() {
    const adding = this.#adding;
    this.#adding = null;
    const [name] = await Promise.all([pickClass({}), adding.settled()]);
    const object = objectsIn(adding.picture, { segments: [] }).find(({ key }) => key === adding.key);
    if (name && object) setClass(object, name);
  }
}

function addingBar({ name, exclude, done }) {
  return [button(name, { style: "primary" }), button(exclude), button(done), h("span.rest", {})];
}

function pictureBar({ leave, previous, next, add, check }) {
  return [
    button(leave, { face: "▦" }),
    button(previous, { face: "←" }),
    button(next, { face: "→" }),
    button(check),
    button(add),
    h("span.rest", {}),
  ];
}

function objectBar(commands, picture) {
  const offered = Object.values(commands).filter(({ isOff }) => !isOff);
  const hint = `Select an object to correct it${picture.video ? " in all its frames, or to follow it" : ""}.`;
  return h("div.actions", {}, offered.length ? offered.map((each) => button(each)) : h("span.quiet", {}, hint));
}
