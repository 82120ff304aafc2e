// Calls to the gateway. The token goes in a header, so there is no cookie for a site to ride on.
import { changed, state } from "./state.js";

/** A refusal by the gateway, or by the page itself. Its `name` is that of the error. */
export class Failure extends Error {
  constructor(name, { status = 0, reply = {}, retryAfter = null } = {}) {
    super(reply.message);
    Object.assign(this, { name, status, reply, retryAfter });
  }

  /** This says that the request may have taken effect all the same. */
  get isUncertain() {
    return this.name === "NoReply" || this.status >= 500;
  }
}

/** Returns the reply, or throws a Failure. The body is a FormData, or is sent as JSON. */
export async function call(method, path, { query = {}, body, key, seconds } = {}) {
  const headers = { Authorization: `Bearer ${state.secret}` };
  if (key) headers["Idempotency-Key"] = key;
  if (body && !(body instanceof FormData)) {
    headers["Content-Type"] = "application/json";
    body = JSON.stringify(body);
  }
  const given = Object.entries(query).filter(([, value]) => value !== null && value !== undefined);
  const signal = AbortSignal.any([
    state.ended.signal,
    ...(seconds ? [AbortSignal.timeout(seconds * 1000)] : []),
  ]);
  let response, reply;
  try {
    const url = `/v1/${path}?${new URLSearchParams(given)}`;
    response = await fetch(url, { method, headers, body, signal });
    reply = response.status === 204 ? null : await response.json();
  } catch {
    throw new Failure("NoReply");
  } finally {
    changed();
  }
  if (response.ok) return reply;
  const retryAfter = Number(response.headers.get("Retry-After")) || null;
  const failure = new Failure(reply.error, { status: response.status, reply, retryAfter });
  if (response.status === 401) dispatchEvent(new CustomEvent("tokenrefused", { detail: failure }));
  throw failure;
}

export function pause(seconds) {
  return new Promise((resolve) => setTimeout(resolve, seconds * 1000));
}

/** Returns what a JSON file holds, or null. Like a call, it fails if the visit ends meanwhile. */
export async function jsonIn(file) {
  const { signal } = state.ended;
  const contents = await file.text().then(JSON.parse).catch(() => null);
  signal.throwIfAborted();
  return contents;
}

/**
 * Starts a read, and returns the object that gets its `value` or its `failure`.
 * That holds the `known` properties from the start, and `done` resolves when the read is over.
 */
export function loading(path, query, known = {}) {
  const read = { ...known, isPending: true };
  read.done = call("GET", path, { query }).then(
    (value) => Object.assign(read, { value, isPending: false }),
    (failure) => Object.assign(read, { failure, isPending: false }),
  );
  changed();
  return read;
}
