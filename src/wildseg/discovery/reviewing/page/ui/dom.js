// The whole page is described anew after each change, and only the differences reach the document.
// Text goes in as text nodes only, so that a name can never become markup.

const SVG_TAGS = new Set(["svg", "path", "rect", "pattern"]);

const drawn = new WeakMap(); // each node's key and properties, as last described
let drawPage = () => {};
let isDue = false;
let followUps = [];

// `selector` is a tag, with its classes after dots. Of the properties, `key` tells a list's items apart, and
// `ondraw` gets the element once it is in the document. Children that are false, null or "" are left out.
export function h(selector, properties, ...children) {
  const [tag, ...classes] = selector.split(".");
  const className = [...classes, properties.class].filter(Boolean).join(" ") || null;
  return { tag, properties: { ...properties, class: className }, children };
}

export function mount(root, describe) {
  drawPage = () => patchChildren(root, describe());
  redraw();
}

// Handlers need not call it.
export function redraw(afterwards) {
  if (afterwards) followUps.push(afterwards);
  if (isDue) return;
  isDue = true;
  queueMicrotask(() => {
    isDue = false;
    drawPage();
    const due = followUps;
    followUps = [];
    for (const followUp of due) followUp();
  });
}

export const focusSoon = (selector) => redraw(() => document.querySelector(selector)?.focus());

export const isEnter = (event) => event.key === "Enter" && !event.isComposing;

function patchChildren(parent, children) {
  const wanted = new Map();
  for (const [place, child] of children.flat(Infinity).entries()) {
    if (child || child === 0) wanted.set(`${child.tag} ${child.properties?.key ?? place}`, child);
  }
  const kept = new Map();
  for (const node of [...parent.childNodes].filter((each) => drawn.has(each))) {
    if (wanted.has(drawn.get(node).key)) kept.set(drawn.get(node).key, node);
    else node.remove();
  }
  let next = parent.firstChild;
  for (const [key, child] of wanted) {
    const node = kept.get(key) ?? created(child.tag);
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
    if (child.tag) patchElement(node, child);
    else if (node.data !== String(child)) node.data = child;
    drawn.set(node, { key, properties: child.properties });
  }
}

function created(tag) {
  if (SVG_TAGS.has(tag)) return document.createElementNS("http://www.w3.org/2000/svg", tag);
  return tag ? document.createElement(tag) : new Text();
}

function patchElement(element, { properties, children }) {
  const before = drawn.get(element)?.properties ?? {};
  for (const name of Object.keys({ ...before, ...properties })) {
    if (name === "value" || properties[name] !== before[name]) setProperty(element, name, properties[name]);
  }
  patchChildren(element, children);
}

function setProperty(element, name, value) {
  if (name === "key") return;
  if (name === "ondraw") {
    if (value) followUps.push(() => value(element));
  } else if (name.startsWith("on")) {
    element[name] = value && ((event) => {
      redraw();
      value(event);
    });
  } else if (name === "style") {
    for (const [property, setting] of Object.entries(value ?? {})) element.style.setProperty(property, setting);
  } else if (name === "value") {
    if (element.value !== String(value)) element.value = value;
  } else if ((value ?? null) === null || (value === false && !name.startsWith("aria-"))) {
    element.removeAttribute(name);
  } else {
    element.setAttribute(name, value);
  }
}
