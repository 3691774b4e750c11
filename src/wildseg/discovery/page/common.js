export const $ = (id) => document.getElementById(id);

// Text goes in as text nodes only, so that a name can never become markup.
export function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

export function say(message, isError = false) {
  $("status").textContent = message;
  $("status").className = isError ? "error" : "";
}

// With a body, it is a POST: a file as it is, and anything else as JSON.
export async function ask(path, body) {
  const isFile = body instanceof Blob;
  const options = body === undefined ? {} : {
    method: "POST",
    body: isFile ? body : JSON.stringify(body),
    headers: { "Content-Type": isFile ? "application/octet-stream" : "application/json" },
  };
  const response = await fetch(`/api/${path}`, options).catch(() => {
    throw new Error("wildseg review is no longer running. Your earlier edits are saved.");
  });
  const content = await response.json().catch(() => ({ error: response.statusText }));
  if (!response.ok) throw new Error(content.error);
  return content;
}

export function showView(name) {
  for (const view of ["pictures", "groups"]) {
    $(view).hidden = view !== name;
    $(`show-${view}`).ariaPressed = view === name;
  }
}
