// The page: a header, the view that the address names, and what lies over them.

import { startSyncing, unsent } from "./data/cells.js";
import { run } from "./data/run.js";
import { address, onMove } from "./ui/address.js";
import { isTyping, listenForKeys } from "./ui/commands.js";
import { dialog, isAsking } from "./ui/dialog.js";
import { mount } from "./ui/dom.js";
import { clearMessage, message } from "./ui/messages.js";
import { GridView } from "./views/grid.js";
import { GroupsView } from "./views/groups.js";
import { header, pageCommands, warnings } from "./views/header.js";
import { PictureView } from "./views/picture.js";
import { SavedView } from "./views/saved.js";
import { dropHint, TrialView } from "./views/trial.js";

// A view has `draw()` and `commands()`, and may have `close()`. What the address does not hold, it keeps in
// its own fields, so that nothing outlives it.
const VIEWS = new Map(
  Object.entries({ picture: PictureView, groups: GroupsView, trial: TrialView, saved: SavedView }),
);

let view = null;

function openView() {
  clearMessage();
  const View = VIEWS.get(address.view) ?? GridView;
  if (view instanceof View) return;
  view?.close?.();
  view = new View();
}

addEventListener("beforeunload", (event) => {
  view.close?.();
  if (unsent.length || isAsking()) event.preventDefault();
});

document.title = `${run.title} · wildseg`;
openView();
onMove(openView);
listenForKeys(() => [view.commands(), pageCommands(view)].flatMap(Object.values));
// While the user decides, another tab's edits wait, so that they cannot be overwritten unseen.
startSyncing({ isPaused: () => isAsking() || (isTyping() && document.hasFocus()) });
mount(document.body, () => [header(view), warnings(), view.draw(), message(), dropHint(), dialog()]);
