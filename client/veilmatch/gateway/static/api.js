// The token lives as long as the tab. There is no cookie for another site to ride on.
export const token = {
  get: () => sessionStorage.getItem("token"),
  set: (secret) => sessionStorage.setItem("token", secret),
  forget: () => sessionStorage.removeItem("token"),
};

/** Calls the API with a FormData or JSON body, and throws unless it succeeded. */
export async function call(method, path, { query = {}, body } = {}) {
  const headers = { Authorization: `Bearer ${token.get()}` };
  if (body && !(body instanceof FormData)) {
    headers["Content-Type"] = "application/json";
    body = JSON.stringify(body);
  }
  const response = await fetch(`/v1/${path}?${new URLSearchParams(query)}`, { method, headers, body })
    .catch(() => Promise.reject(new Error("The gateway cannot be reached.")));
  const reply = response.status === 204 ? null : await response.json();
  if (response.status === 401) dispatchEvent(new CustomEvent("signedout", { detail: reply.message }));
  if (!response.ok) throw new Error(reply.message);
  return reply;
}
