// Saving a model or labels, and all that has been saved so far.

import { cells, link, sync, unsent } from "../data/cells.js";
import { ask } from "../data/server.js";
import { address } from "../ui/address.js";
import { button } from "../ui/commands.js";
import { h, redraw } from "../ui/dom.js";
import { complain, say } from "../ui/messages.js";
import { counted } from "../ui/words.js";

const USES = { model: "wildseg segment … --model", labels: "wildseg train" };

let saved = [];
let saving = null; // what is being saved; it goes on while the user is in another view
let failure = null; // of the last save, kept until the user has seen it here

async function listSaved() {
  ({ saved } = await ask("saved"));
  redraw();
}

async function save(path) {
  saving = path;
  failure = null;
  try {
    await sync();
    if (unsent.length) throw new Error(link.trouble);
    say((await ask(`saved/${path}`, { body: null })).message);
    await listSaved();
  } catch (error) {
    failure = { path, text: `Not saved: ${error.message}.` };
    if (address.view !== "saved") complain(error);
  } finally {
    saving = null;
    redraw();
  }
}

export class SavedView {
  constructor() {
    listSaved().catch(complain);
  }

  close() {
    failure = null;
  }

  commands() {
    const command = (label, key, path, isOff) => ({
      label: saving === path ? "Saving…" : label, keys: [key], isOff: saving !== null || isOff, run: () => save(path),
    });
    const checked = cells().checked.size;
    return {
      model: command("Save model", "M", "model"),
      all: command("Save all labels", "L", "labels/all"),
      checked: command(`Save ${counted(checked, "checked picture")}`, "C", "labels/checked", !checked),
    };
  }

  draw() {
    const { model, all, checked } = this.commands();
    return h("main.saved.scroller", { key: "saved" },
      panel("model", "A model", [button(model, { style: "primary" })],
        "The run's model, taught every object that you have named. It needs no training."),
      panel("labels", "Labels", [button(all), button(checked)],
        "A COCO data set with your names and corrections, to train a model on. The run's results stay as they are."),
    );
  }
}

function panel(kind, title, buttons, explanation) {
  const row = ({ name, path, time }) => h("li", { key: name },
    h("strong", {}, name),
    h("small", {}, new Date(1000 * time).toLocaleString()),
    h("p.quiet", {}, `${USES[kind]} `, h("code", {}, path)),
  );
  return h("section", {},
    h("h2", {}, title),
    h("p.quiet", {}, explanation),
    h("div.actions", {}, buttons),
    failure?.path.startsWith(kind) && h("p.fault", { role: "alert" }, failure.text),
    h("ul", { "aria-label": `Saved ${kind}` }, saved.filter((each) => each.kind === kind).map(row)),
  );
}
