// The model's results. Nothing here changes.

import { ask, holdTo, url } from "./server.js";

export const UNKNOWN = "unknown";

export const run = await ask("run");
holdTo(run.id);

export const modelClasses = new Map(run.classes.map((each) => [each.name, each]));
const classNames = new Map(run.classes.map((each) => [each.id, each.name]));

class Video {
  frames = [];
  #objects;

  constructor(name) {
    this.name = name;
  }

  get objects() {
    const sightings = () => this.frames.flatMap((frame) => frame.objects);
    this.#objects ??= [...new Map(sightings().map((object) => [object.key, object])).values()];
    return this.#objects;
  }
}

const videos = new Map();

// A photo, or a frame of `video`.
class Picture {
  #segments;
  #objects;

  constructor({ name, file, video, time, segments }, number) {
    Object.assign(this, { name, file, time, number });
    this.#segments = segments;
    if (video === null) return;
    if (!videos.has(video)) videos.set(video, new Video(video));
    this.video = videos.get(video);
    this.frame = this.video.frames.push(this) - 1;
  }

  get title() {
    return this.video ? `${this.video.name} at ${this.time.toFixed(2)} s` : this.file;
  }

  // The same in every frame of a track.
  keyOf(id) {
    return this.video ? `${this.video.name}/${id}` : `${this.name}#${id}`;
  }

  get objects() {
    this.#objects ??= this.#segments.map(([id, classId]) => ({ key: this.keyOf(id), name: classNames.get(classId) }));
    return this.#objects;
  }
}

export const pictures = run.pictures.map((described, number) => new Picture(described, number));
export const picturesByName = new Map(pictures.map((picture) => [picture.name, picture]));

// The objects that the model called unknown; of a track, its best frame.
export const unknowns = new Map(
  run.unknowns.map(({ key, picture, guess }, number) => [key, { key, guess, number, picture: pictures[picture] }]),
);

export const cropOf = (key) => url(`/crops/${unknowns.get(key).number}`);
