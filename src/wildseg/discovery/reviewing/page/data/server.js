let runId = null;

// From then on, a server that shows other results refuses this page.
export function holdTo(id) {
  runId = id;
}

export const url = (path, query = {}) => `${path}?${new URLSearchParams(runId ? { ...query, run: runId } : query)}`;

// With a body, it is a POST: a file as it is, and anything else as JSON.
// An error's `mayPass` says that asking again later may work.
export async function ask(path, { query, body, signal } = {}) {
  const isFile = body instanceof Blob;
  const post = body !== undefined && {
    method: "POST",
    body: isFile ? body : JSON.stringify(body),
    headers: { "Content-Type": isFile ? "application/octet-stream" : "application/json" },
  };
  const [response, text] = await fetch(url(`/api/${path}`, query), { ...post, signal })
    .then(async (answer) => [answer, await answer.text()])
    .catch(() => {
      throw Object.assign(new Error("wildseg review does not answer; start it again"), { mayPass: true });
    });
  if (response.ok) return JSON.parse(text);
  const isExplained = response.headers.get("Content-Type") === "application/json";
  const error = new Error(isExplained ? JSON.parse(text).error : response.statusText);
  throw Object.assign(error, { mayPass: response.status === 503, isConflict: response.status === 409 });
}
