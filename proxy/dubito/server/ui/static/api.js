// The admin key lasts as long as the tab. It is never a cookie, so no other site's request carries it.

export const adminKey = {
  get: () => sessionStorage.getItem("dubito-admin-key") ?? "",
  set: (key) => sessionStorage.setItem("dubito-admin-key", key),
};

export async function call(path, body, key = adminKey.get()) {
  if (/[^!-~]/.test(key)) throw Object.assign(new Error("A key is one word of ASCII characters."), { status: 401 });
  const headers = { "content-type": "application/json" };
  if (path.startsWith("api/")) headers["x-dubito-ui"] = "1";
  if (key) headers.authorization = `Bearer ${key}`;
  const response = await fetch(path, { method: body ? "POST" : "GET", headers, body: body && JSON.stringify(body) })
    .catch(() => Promise.reject(new Error("Dubito does not answer. Is it still running?")));
  const reply = await response.json().catch(() => null);
  // A blocked answer is an error that has a report to show.
  if (reply && (response.ok || reply.uncertainty)) return reply;
  const message = reply?.error?.message ?? `The request failed with status ${response.status}.`;
  throw Object.assign(new Error(message), { status: response.status });
}
