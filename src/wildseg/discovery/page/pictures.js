import { $, ask, element, say, showView } from "./common.js";

let numbers = []; // of the pictures that pass the filter
let place = 0;
let shown = null;
let hasOverlay = true;
let highlighted = 0; // a place in shown.segments, from 1
let ticket = 0; // only the latest request is shown
let openGroup = () => {};

export function onOpenGroup(handler) { openGroup = handler; }

export async function setClasses(classes) {
  const chosen = $("filter").value;
  $("filter").replaceChildren(
    new Option("All classes", ""),
    ...classes.map(([name, count]) => new Option(`${name} (${count})`, name, false, name === chosen)),
  );
  await applyFilter();
}

export async function openPicture(number) {
  $("filter").value = "";
  showView("pictures");
  await applyFilter(number);
}

export async function tryPhoto(file) {
  say(`Segmenting ${file.name}…`);
  const view = await ask(`segment?name=${encodeURIComponent(file.name)}`, file);
  showView("pictures");
  await display(view, ++ticket);
  say("");
}

const query = () => `?class=${encodeURIComponent($("filter").value)}`;

async function applyFilter(wanted = numbers[place] ?? 0) {
  numbers = await ask(`pictures${query()}`);
  $("slider").max = numbers.length - 1;
  await go(Math.max(numbers.findIndex((number) => number >= wanted), 0));
}

async function go(to) {
  place = Math.min(Math.max(to, 0), numbers.length - 1);
  $("slider").value = place;
  $("position").textContent = `${place + 1} / ${numbers.length}`;
  const mine = ++ticket;
  await new Promise((resolve) => setTimeout(resolve, 40)); // a held key asks for far more than can be shown
  if (mine === ticket) await display(await ask(`pictures/${numbers[place]}${query()}`), mine);
}

async function display(view, mine) {
  const [overlay, photo, places] = await Promise.all([view.overlay, view.photo ?? view.overlay, view.places].map(decoded));
  if (mine !== ticket) return;
  const scratch = new OffscreenCanvas(places.width, places.height).getContext("2d");
  scratch.drawImage(places, 0, 0);
  const { data } = scratch.getImageData(0, 0, places.width, places.height);
  const owners = new Uint16Array(data.length / 4).map((_, pixel) => data[4 * pixel] + 256 * data[4 * pixel + 1]);
  shown = { overlay, photo, owners, segments: view.segments };
  highlighted = 0;
  $("tip").hidden = true;
  $("picture-title").textContent = view.title;
  $("picture-note").hidden = Boolean(view.photo);
  const rank = (segment) => -(segment.is_unknown + segment.isthing) - segment.share;
  const rows = view.segments.map((segment, index) => [segment, index + 1]).sort(([a], [b]) => rank(a) - rank(b));
  $("segments").replaceChildren(...rows.map(([segment, owner]) => segmentRow(segment, owner)));
  paint();
}

async function decoded(source) {
  const image = element("img", { src: source });
  await image.decode();
  return image;
}

function segmentRow(segment, owner) {
  const [enter, leave] = [() => highlight(owner), () => highlight(0)];
  const button = element(
    "button",
    { className: segment.is_unknown ? "unknown" : "", onmouseenter: enter, onfocus: enter, onmouseleave: leave, onblur: leave },
    element("span", { className: "label" }, segment.name),
    element("span", { className: "quiet" }, `${segment.group ? `group ${segment.group} · ` : ""}${segment.score.toFixed(2)}`),
  );
  button.onclick = () => segment.group && openGroup(segment.group);
  return element("li", {}, button);
}

function highlight(owner) {
  if (owner === highlighted) return;
  highlighted = owner;
  paint();
}

function paint() {
  const image = hasOverlay ? shown.overlay : shown.photo;
  const context = Object.assign($("canvas"), { width: image.width, height: image.height }).getContext("2d");
  context.drawImage(image, 0, 0);
  if (!highlighted) return;
  const shade = new ImageData(image.width, image.height);
  shown.owners.forEach((owner, pixel) => { shade.data[4 * pixel + 3] = owner === highlighted ? 0 : 150; });
  const layer = new OffscreenCanvas(image.width, image.height);
  layer.getContext("2d").putImageData(shade, 0, 0);
  context.drawImage(layer, 0, 0);
}

function ownerAt(event) {
  const { width, height, clientWidth, clientHeight } = $("canvas");
  const scale = Math.min(clientWidth / width, clientHeight / height); // the picture is centred in its box
  const x = Math.floor((event.offsetX - clientWidth / 2) / scale + width / 2);
  const y = Math.floor((event.offsetY - clientHeight / 2) / scale + height / 2);
  return shown && x >= 0 && x < width && y >= 0 && y < height ? shown.owners[y * width + x] : 0;
}

function hover(owner, event) {
  highlight(owner);
  const segment = shown?.segments[owner - 1];
  $("tip").hidden = !segment;
  if (!segment) return;
  $("tip").textContent = `${segment.name} · ${segment.score.toFixed(2)} · ${(100 * segment.share).toFixed(1)}% of the picture`;
  Object.assign($("tip").style, { left: `${event.clientX + 14}px`, top: `${event.clientY + 14}px` });
}

function toggleOverlay() {
  $("toggle").ariaPressed = hasOverlay = !hasOverlay;
  if (shown) paint();
}

$("canvas").onmousemove = (event) => hover(ownerAt(event), event);
$("canvas").onmouseleave = (event) => hover(0, event);
$("canvas").onclick = (event) => {
  const group = shown?.segments[ownerAt(event) - 1]?.group;
  if (group) openGroup(group);
};
$("previous").onclick = () => go(place - 1);
$("next").onclick = () => go(place + 1);
$("slider").oninput = () => go(Number($("slider").value));
$("filter").onchange = () => applyFilter();
$("toggle").onclick = toggleOverlay;

export const keys = {
  arrowleft: () => go(place - 1),
  arrowright: () => go(place + 1),
  home: () => go(0),
  end: () => go(Infinity),
  o: toggleOverlay,
  f: () => $("filter").focus(),
};
