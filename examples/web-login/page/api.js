/** A failure whose message is written for the person at the screen. */
export class Refusal extends Error {}

/** Calls the backend, and returns its reply. */
export async function call(method, path, body) {
  const response = await fetch(`/api/${path}`, {
    method,
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify(body),
  }).catch(() => {
    throw new Refusal("The site cannot be reached. Check your connection.");
  });
  const reply = await response.json().catch(() => ({}));
  if (!response.ok) throw new Refusal(reply.detail ?? "The site had a fault. Please try again.");
  return reply;
}
