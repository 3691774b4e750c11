// Photos that the user drops on the page, segmented by the newest saved model. They are not kept.

import { drawable } from "../data/objects.js";
import { ask } from "../data/server.js";
import { address, amend, visit } from "../ui/address.js";
import { button } from "../ui/commands.js";
import { h, redraw } from "../ui/dom.js";
import { coloursFor } from "./colours.js";
import { Stage } from "./stage.js";

const trials = []; // { name }, and later its `scene` or `error`
let queue = Promise.resolve();
let isDragging = false;

function tryPhotos(files) {
  if (!files.length) return;
  visit({ view: "trial", photo: trials.length + 1 });
  for (const file of files) {
    const trial = { name: file.name };
    trials.push(trial);
    queue = queue
      .then(() => ask("segment", { query: { name: file.name }, body: file }))
      .then((scene) => { trial.scene = scene; }, (error) => { trial.error = error.message; })
      .then(() => redraw());
  }
}

export class TrialView {
  #stage = new Stage((object) => amend({ object }));

  #shown() {
    const trial = trials[address.photo - 1] ?? trials.at(-1);
    const objects = trial?.scene?.segments.map((segment) => drawable(segment, String(segment.id))) ?? [];
    const selected = objects.find(({ key }) => key === address.object);
    return { trial, scene: trial?.scene, objects, selected, colours: coloursFor(objects.map(({ name }) => name)) };
  }

  commands(shown = this.#shown()) {
    const step = (label, key, by) => {
      const place = trials.indexOf(shown.trial) + by;
      return {
        label,
        keys: [key],
        repeats: true,
        isOff: !trials[place],
        run: () => amend({ photo: place + 1, object: null }),
      };
    };
    return {
      choose: { label: "Choose photos…", keys: ["A"], run: () => document.getElementById("files").click() },
      previous: step("Previous photo", "←", -1),
      next: step("Next photo", "→", 1),
      ...this.#stage.commands(shown),
    };
  }

  draw() {
    const shown = this.#shown();
    const { trial, scene } = shown;
    const { choose, previous, next } = this.commands(shown);
    const onchange = ({ target }) => {
      tryPhotos([...target.files]);
      target.value = ""; // else the same file, chosen again, would go unnoticed
    };
    const accept = "image/*,.heic,.heif";
    const waiting = trial
      ? `Segmenting ${trial.name}…`
      : "Drop photos here, to see what the newest saved model makes of them.";
    return h("main.picture", { key: "trial" },
      h("section", {},
        h("div.toolbar", {},
          h("input", { id: "files", type: "file", accept, multiple: true, hidden: true, onchange }),
          button(choose, { style: "primary" }),
          trials.length > 1 && [button(previous, { face: "←" }), button(next, { face: "→" })],
          h("span.rest", {}),
          scene && this.#stage.buttons(shown),
        ),
        scene
          ? this.#stage.draw(shown)
          : h("div.viewport", {}, h("p.empty", { class: trial?.error && "fault" }, trial?.error ?? waiting)),
      ),
      scene && h("aside", {},
        h("h2", { id: "title" }, trial.name),
        h("p.quiet", {}, `${trials.indexOf(trial) + 1} of ${trials.length} · by ${scene.model ?? "the run's model"}`),
        this.#stage.list(shown),
      ),
    );
  }
}

export const dropHint = () => isDragging && h("div.drop", {}, "Drop photos to segment them");

for (const type of ["dragover", "dragleave", "drop"]) {
  addEventListener(type, (event) => {
    if (!event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    isDragging = type === "dragover";
    if (type === "drop") tryPhotos([...event.dataTransfer.files]);
    redraw();
  });
}
