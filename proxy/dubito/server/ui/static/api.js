// The key lasts as long as the tab. It is never a cookie, so no other site's request carries it.

export const pageKey = {
  get: () => sessionStorage.getItem("dubito-admin-key") ?? "",
  set: (key) => sessionStorage.setItem("dubito-admin-key", key),
};

export async function send(path, body, { key = pageKey.get(), signal } = {}) {
  if (/[^!-~]/.test(key)) throw Object.assign(new Error("A key is one word of ASCII characters."), { status: 401 });
  const headers = { "content-type": "application/json" };
  if (path.startsWith("api/")) headers["x-dubito-ui"] = "1";
  if (key) headers.authorization = `Bearer ${key}`;
  const request = body === undefined ? {} : { method: "POST", body: JSON.stringify(body) };
  return fetch(path, { ...request, headers, signal }).catch((error) => {
    throw signal?.aborted ? error : new Error("Dubito does not answer. Is it still running?");
  });
}

export const call = async (...request) => read(await send(...request));

export async function read(response) {
  const text = await response.text();
  const reply = parsed(text);
  // A blocked answer is an error that has a report to show.
  if (reply?.uncertainty || (response.ok && reply && !reply.error)) return reply;
  const message = complaint(reply) || (/^\s*</.test(text) ? "" : text.slice(0, 500));
  throw Object.assign(new Error(message || `The request failed with status ${response.status}.`), { status: response.status });
}

function parsed(text) {
  try {
    return JSON.parse(text);
  } catch {
    return null;
  }
}

/** An error's words. Servers wrap them in `error`, `message`, `detail` or a list, to any depth. */
export function complaint(value) {
  if (Array.isArray(value)) return value.map(complaint).filter(Boolean).join(" ");
  if (value && typeof value === "object") return complaint(value.error) || complaint(value.message ?? value.detail ?? value.msg);
  return typeof value === "string" ? value : "";
}

/** The objects in a stream's events. */
export async function* events(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let pending = "";
  for (let part; !(part = await reader.read()).done; ) {
    const lines = (pending + part.value).split(/\r?\n/);
    pending = lines.pop();
    for (const line of lines) if (/^data: ?\{/.test(line)) yield JSON.parse(line.slice(5));
  }
}
