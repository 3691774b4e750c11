// Pictures with their outlines, fetched in the order of need.

import { redraw } from "../ui/dom.js";
import { ask } from "./server.js";

const RETRY_MS = 1000;

export class Scenes {
  #arrived = new Map(); // by picture: its scene, or { error }
  #fetching = new Set();
  #wanted = [];

  // `size` is one of the server's; `lanes` requests run at once, and `capacity` scenes are kept.
  constructor(size, { lanes, capacity }) {
    Object.assign(this, { size, lanes, capacity });
  }

  get(picture) {
    return this.#arrived.get(picture);
  }

  // What was wanted before, and is not yet on its way, is forgotten.
  want(pictures) {
    this.#wanted = pictures;
    const missing = new Set(pictures.filter((each) => !this.#arrived.has(each) && !this.#fetching.has(each)));
    for (const picture of [...missing].slice(0, this.lanes - this.#fetching.size)) this.#fetch(picture);
  }

  async #fetch(picture) {
    this.#fetching.add(picture);
    try {
      this.#arrived.set(picture, await ask(`pictures/${picture.number}/${this.size}`));
    } catch (error) {
      if (error.mayPass) await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
      else this.#arrived.set(picture, { error: error.message });
    }
    this.#fetching.delete(picture);
    if (this.#arrived.size > this.capacity) {
      this.#arrived.delete([...this.#arrived.keys()].find((each) => !this.#wanted.includes(each)));
    }
    redraw();
  }
}
