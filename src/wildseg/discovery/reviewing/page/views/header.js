// What every view has above it: the way to the others, undo, and whether the work is saved.

import { link, refused, unsent } from "../data/cells.js";
import { edit, historyCommands } from "../data/edits.js";
import { filters } from "../data/filters.js";
import { run } from "../data/run.js";
import { address, visit } from "../ui/address.js";
import { button } from "../ui/commands.js";
import { choose } from "../ui/dialog.js";
import { h } from "../ui/dom.js";
import { counted } from "../ui/words.js";

function tab(label, key, view, isPressed = address.view === view) {
  return { label, keys: [key], isPressed, run: () => visit({ view, ...filters() }) };
}

export const pageCommands = (view) => ({
  pictures: tab("Pictures", "1", undefined, [undefined, "picture"].includes(address.view)),
  groups: tab("Groups", "2", "groups"),
  trial: tab("Try", "3", "trial"),
  saved: tab("Save", "4", "saved"),
  ...historyCommands(),
  help: { label: "Keys", keys: ["?"], run: () => showKeys({ ...view.commands(), ...pageCommands(view) }) },
});

function showKeys(commands) {
  const rows = Object.values(commands).filter(({ keys }) => keys).map(({ label, keys }) =>
    h("li", {}, h("span.cut", {}, label), keys.map((key) => h("kbd", {}, key))));
  choose({ title: "Keys in this view", body: h("ul.keys", { tabindex: 0 }, rows) });
}

export function header(view) {
  const { pictures, groups, trial, saved, undo, redo, help } = pageCommands(view);
  const state = !unsent.length ? "Edits saved" : link.trouble ? "Not saved" : "Saving…";
  return h("header", {},
    h("h1.cut", {}, "wildseg ", h("span.quiet", {}, run.title)),
    h("nav", { "aria-label": "Views" }, [pictures, groups, trial, saved].map((each) => button(each))),
    h("span.quiet", { id: "sync" }, refused.size ? "Not all saved" : state),
    button(undo, { face: "↶" }),
    button(redo, { face: "↷" }),
    button(help, { face: "?" }),
  );
}

// They stay for as long as they are true, or until the user has answered them.
export function warnings() {
  const kept = unsent.length ? ` ${counted(unsent.length, "edit")} not saved yet: this tab keeps trying.` : "";
  return h("div.warnings", { role: "alert" },
    link.trouble && h("p", {}, `${link.trouble}.${kept}`),
    [...refused].map(refusal),
  );
}

function refusal(lost) {
  const dismiss = () => refused.delete(lost);
  const [[cell, , value]] = lost.changes;
  const insist = () => dismiss() && edit(lost.title, { [cell]: value });
  return h("p", {},
    h("span", {}, `Not saved: ${lost.title}, because ${lost.error.message}.`),
    lost.error.isConflict && lost.changes.length === 1 && button({ label: "Use mine", run: insist }),
    button({ label: "Dismiss", run: dismiss }),
  );
}
