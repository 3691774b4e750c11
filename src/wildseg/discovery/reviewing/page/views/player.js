// Playing and scrubbing a video. It keeps to the clock, and drops the frames that come too late.

import { derived } from "../data/cells.js";
import { Scenes } from "../data/scenes.js";
import { address, amend } from "../ui/address.js";
import { button } from "../ui/commands.js";
import { h, redraw } from "../ui/dom.js";
import { percent } from "../ui/numbers.js";
import { number } from "../ui/words.js";

const READ_AHEAD = 60;
const LANDMARKS = 120; // frames from all over the video, fetched at leisure, so that a scrub always has one near

const scenes = new Scenes("frame", { lanes: 1, capacity: 500 });

const framesWith = derived((video, key) =>
  video.frames.filter((frame) => frame.objects.some((each) => each.key === key)));

export class Player {
  #shown = null;
  #clock = null; // while it plays: the frame that it is at, and the page's time at the video's start

  constructor(video) {
    this.video = video;
    const gap = Math.ceil(video.frames.length / LANDMARKS);
    this.landmarks = video.frames.filter((_, place) => place % gap === 0);
  }

  // The frames of the object that is being followed, or else null.
  get followed() {
    const frames = address.follow ? framesWith(this.video, address.object) : [];
    return frames.length ? frames : null;
  }

  // The frame to show, with its scene: of those that have arrived, the furthest on the way to `wanted`.
  nearest(wanted) {
    const { frames } = this.video;
    scenes.want([...frames.slice(wanted.frame, wanted.frame + READ_AHEAD), ...(this.#clock ? [] : this.landmarks)]);
    const from = this.#shown?.picture.frame ?? wanted.frame;
    let place = wanted.frame;
    while (place !== from && !scenes.get(frames[place])) place += Math.sign(from - place);
    if (scenes.get(frames[place])) this.#shown = { picture: frames[place], scene: scenes.get(frames[place]) };
    return this.#shown;
  }

  pause() {
    this.#clock = null;
  }

  commands(wanted) {
    const frames = this.followed ?? this.video.frames;
    const jump = (label, key, frame) => ({ label, keys: [key], run: () => this.#seek(frame) });
    const start = wanted.frame < frames.at(-1).frame ? wanted : frames[0];
    return {
      play: this.#clock
        ? { label: "Pause", keys: ["Space"], run: () => this.#seek(this.#shown?.picture ?? wanted) }
        : { label: "Play", keys: ["Space"], run: () => this.#play(start) },
      first: jump("First frame", "Home", frames[0]),
      last: jump("Last frame", "End", frames.at(-1)),
    };
  }

  draw(wanted) {
    const { frames } = this.video;
    const span = ([first, last]) => h("span", {
      style: { left: percent(first / frames.length), width: percent((last + 1 - first) / frames.length) },
    });
    return h("div.player", {},
      button(this.commands(wanted).play, { face: this.#clock ? "❚❚" : "▶" }),
      h("div.timeline", {},
        h("input", {
          type: "range",
          "aria-label": "Frame",
          max: frames.length - 1,
          value: wanted.frame,
          oninput: ({ target }) => this.#seek(frames[target.value]),
        }),
        h("div.presence", {}, address.object && spansOf(framesWith(this.video, address.object)).map(span)),
      ),
      h("span.quiet", {}, `${number(wanted.frame + 1)} / ${number(frames.length)}`),
    );
  }

  #seek(frame) {
    this.pause();
    amend({ picture: frame.name });
  }

  #play(first) {
    const clock = { frame: first, start: performance.now() / 1000 - first.time };
    this.#clock = clock;
    amend({ picture: first.name });
    const tick = () => {
      if (this.#clock !== clock) return;
      if (address.picture === clock.frame.name) this.#advance(clock);
      else this.pause(); // the user has gone elsewhere
      if (this.#clock) requestAnimationFrame(tick);
      else redraw();
    };
    requestAnimationFrame(tick);
  }

  #advance(clock) {
    const { frames } = this.video;
    const last = (this.followed ?? frames).at(-1).frame;
    const time = performance.now() / 1000 - clock.start;
    while (clock.frame.frame < last && frames[clock.frame.frame + 1].time <= time) {
      clock.frame = frames[clock.frame.frame + 1];
    }
    if (clock.frame.frame >= last) this.pause();
    if (clock.frame.name !== address.picture) amend({ picture: clock.frame.name });
  }
}

// [first, last] of each unbroken run of frames.
const spansOf = derived((frames) => {
  const spans = [];
  for (const { frame } of frames) {
    if (spans.at(-1)?.[1] === frame - 1) spans.at(-1)[1] = frame;
    else spans.push([frame, frame]);
  }
  return spans;
});
