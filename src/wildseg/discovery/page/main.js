import { $, ask, say, showView } from "./common.js";
import * as groups from "./groups.js";
import * as pictures from "./pictures.js";

let overview;
let isStale = true; // the pictures' class names lag behind an edit

async function refreshPictures() {
  if (!isStale) return;
  isStale = false;
  overview = await ask("overview");
  $("run").textContent = overview.title;
  await pictures.setClasses(overview.classes);
}

async function openPictures() {
  showView("pictures");
  await refreshPictures();
}

async function save(kind) {
  say("Saving…");
  $(`save-${kind}`).disabled = true;
  try {
    say((await ask(`save/${kind}`, null)).message);
  } finally {
    $(`save-${kind}`).disabled = false;
  }
}

window.addEventListener("unhandledrejection", (event) => {
  event.preventDefault();
  say(event.reason.message, true);
});

document.addEventListener("keydown", (event) => {
  if (event.key === "Escape") {
    say("");
    document.activeElement.blur();
  }
  if (event.ctrlKey || event.metaKey || event.altKey || event.target.matches("select, #name")) return;
  const keys = { 1: openPictures, 2: () => showView("groups"), ...($("groups").hidden ? pictures : groups).keys };
  const action = keys[event.key.toLowerCase()];
  if (!action) return;
  event.preventDefault();
  action();
});

document.addEventListener("dragover", (event) => {
  event.preventDefault();
  $("drop").hidden = !event.dataTransfer.types.includes("Files");
});
document.addEventListener("dragleave", () => { $("drop").hidden = true; });
document.addEventListener("drop", (event) => {
  event.preventDefault();
  $("drop").hidden = true;
  if (event.dataTransfer.files.length) pictures.tryPhoto(event.dataTransfer.files[0]);
});

$("show-pictures").onclick = openPictures;
$("show-groups").onclick = () => showView("groups");
$("try-photo").onclick = () => $("photo-file").click();
$("photo-file").onchange = ({ target }) => pictures.tryPhoto(target.files[0]).finally(() => { target.value = ""; });
$("save-model").onclick = () => save("model");
$("save-labels").onclick = () => save("labels");

pictures.onOpenGroup(groups.openGroup);
groups.setHandlers({
  changed: () => { isStale = true; },
  openObject: async (number) => {
    await refreshPictures();
    await pictures.openPicture(overview.object_pictures[number]);
  },
});
ask("groups").then(groups.setGroups);
openPictures();
