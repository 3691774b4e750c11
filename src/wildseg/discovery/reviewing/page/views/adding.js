// The tool that adds a missed object. The first click or box makes it, and further ones correct its outline.

import { newKey, promptOf, setOutline } from "../data/objects.js";
import { ask } from "../data/server.js";
import { h, redraw } from "../ui/dom.js";
import { complain } from "../ui/messages.js";
import { clamped, percent } from "../ui/numbers.js";

const LEAST_DRAG = 6; // in screen pixels; less is a click
const STEP = 0.02; // of the picture, for an arrow key

export class Adding {
  #waiting = 0;
  #queue = Promise.resolve();
  #cursor = null; // [x, y] in shares of the picture, as all points here
  #corner = null; // where a box was begun
  #isPressed = false;
  #excludes = false;

  // With a `key`, it goes on with an object that was added before. `onOutline` gets the object's key.
  constructor(picture, key, onOutline) {
    Object.assign(this, { picture, onOutline, key: key ?? newKey(picture) });
    this.#enqueue(() => this.#outline({})); // the slow look at the picture starts now
  }

  // Once every click so far has its outline.
  settled() {
    return this.#queue;
  }

  get isEmpty() {
    return !promptOf(this.key);
  }

  get hint() {
    if (this.#waiting) return "Looking at the picture…";
    return this.isEmpty ? "Click the object, or drag a box around it." : "Click parts that are missing, or name it.";
  }

  commands() {
    const move = (key, across, down) => [
      { label: `Move the cross ${key}`, keys: [key], repeats: true, run: () => this.#move(across * STEP, down * STEP) },
      {
        label: `Nudge it ${key}`,
        keys: [`Shift+${key}`],
        repeats: true,
        run: () => this.#move(across * STEP / 8, down * STEP / 8),
      },
    ];
    return {
      ...[move("←", -1, 0), move("→", 1, 0), move("↑", 0, -1), move("↓", 0, 1)].flat(),
      click: { label: "Click at the cross", keys: ["Space"], run: () => this.#click(this.#move(0, 0)) },
      corner: { label: "Set a box's corner at the cross", keys: ["B"], run: () => this.#setCorner(this.#move(0, 0)) },
      exclude: {
        label: "Cut away",
        keys: ["E"],
        isPressed: this.#excludes,
        isOff: this.isEmpty,
        run: () => { this.#excludes = !this.#excludes; },
      },
    };
  }

  // For `Stage.draw`.
  tool() {
    const mark = (kind, [x, y]) => h("span.mark", { class: kind, style: { left: percent(x), top: percent(y) } });
    const clicks = promptOf(this.key)?.clicks ?? [];
    const marks = h("span", {},
      this.#corner && box(this.#corner, this.#cursor),
      this.#cursor && !this.#isPressed && mark("cross", this.#cursor),
      clicks.map((click) => mark(click.is_inside ? "inside" : "outside", [click.x, click.y])),
    );
    const properties = {
      "aria-busy": this.#waiting > 0,
      onpointerdown: (event) => this.#press(event),
      onpointermove: (event) => { if (this.#isPressed) this.#cursor = pointOf(event); },
      onpointerup: (event) => this.#isPressed && this.#release(event),
    };
    return { marks, properties, focus: !this.#isPressed && this.#cursor };
  }

  #move(across, down) {
    const [x, y] = this.#cursor ?? [0.5, 0.5];
    this.#cursor = [clamped(x + across, 0, 1), clamped(y + down, 0, 1)];
    return this.#cursor;
  }

  #press(event) {
    if (event.button) return;
    event.currentTarget.setPointerCapture(event.pointerId);
    this.#isPressed = true;
    this.#corner = pointOf(event);
    this.#cursor = this.#corner;
  }

  #release(event) {
    const { width, height } = event.currentTarget.getBoundingClientRect();
    const [x, y] = pointOf(event);
    const [fromX, fromY] = this.#corner;
    if (Math.hypot((x - fromX) * width, (y - fromY) * height) < LEAST_DRAG) this.#click([x, y], event.altKey);
    else this.#setCorner([x, y]);
    this.#isPressed = false;
    this.#corner = null;
    this.#cursor = null;
  }

  #click([x, y], excludes = false) {
    const click = { x, y, is_inside: !(excludes || this.#excludes) };
    this.#extend((prompt) => ({ ...prompt, clicks: [...(prompt.clicks ?? []), click] }));
  }

  #setCorner(point) {
    const first = this.#corner;
    this.#corner = first ? null : point;
    if (first) this.#extend((prompt) => ({ ...prompt, box_xyxy: boxBetween(first, point) }));
  }

  #extend(change) {
    this.#enqueue(async () => {
      const prompt = change(promptOf(this.key) ?? {});
      setOutline(this.key, await this.#outline(prompt), prompt);
      this.onOutline(this.key);
    });
  }

  async #outline(prompt) {
    return (await ask(`pictures/${this.picture.number}/outline`, { body: prompt })).rings;
  }

  #enqueue(task) {
    this.#waiting += 1;
    this.#queue = this.#queue.then(task).catch(complain).finally(() => {
      this.#waiting -= 1;
      redraw();
    });
  }
}

function pointOf({ clientX, clientY, currentTarget }) {
  const { left, top, width, height } = currentTarget.getBoundingClientRect();
  return [clamped((clientX - left) / width, 0, 1), clamped((clientY - top) / height, 0, 1)];
}

const boxBetween = ([x1, y1], [x2, y2]) => [Math.min(x1, x2), Math.min(y1, y2), Math.max(x1, x2), Math.max(y1, y2)];

function box(corner, opposite) {
  const [left, top, right, bottom] = boxBetween(corner, opposite);
  return h("span.box", { style: { inset: [top, 1 - right, 1 - bottom, left].map(percent).join(" ") } });
}
