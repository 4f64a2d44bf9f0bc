// Calls to the JSON API. Paths are relative, so the console also works under a path prefix.

export class ApiError extends Error {
  /** @param {number} status @param {string} message */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

const CACHE_SIZE = 20;
const cache = new Map();
let skew = 0;

/** The proxy's time in seconds, since deadlines are by its clock. */
export const now = () => Date.now() / 1000 + skew;

/** @template {keyof Api.Get} R @param {R} route @returns {Promise<Api.Get[R]>} */
export async function get(route, params = {}) {
  const path = pathOf(route, params);
  const cached = cache.get(path);
  const response = await call(path, { headers: cached ? { "If-None-Match": cached.tag } : {} });
  const body = response.status === 304 ? cached.body : await response.json();
  cache.delete(path);
  cache.set(path, { tag: response.headers.get("ETag"), body });
  if (cache.size > CACHE_SIZE) cache.delete(cache.keys().next().value);
  return body;
}

/** @template {keyof Api.Post} R @param {R} route @returns {Promise<Api.Post[R]>} */
export async function post(route, params = {}, body = {}, timeoutMs = 30_000) {
  const headers = { "Content-Type": "application/json" };
  const options = { method: "POST", headers, body: JSON.stringify(body) };
  return (await call(pathOf(route, params), options, timeoutMs)).json();
}

/** @param {string} token */
export async function signIn(token) {
  if (!/^[ -~]+$/.test(token)) throw new ApiError(401, "This token is not valid.");
  await call("session", { method: "POST", headers: { Authorization: `Bearer ${token}` } });
}

export async function signOut() {
  await call("session", { method: "DELETE" });
  cache.clear();
}

/** @param {string} route @param {Record<string, unknown>} params */
const pathOf = (route, params) => route.replace(/{(\w+)}/g, (_, name) => String(params[name]));

/** @param {string} path @param {RequestInit} options */
async function call(path, options, timeoutMs = 30_000) {
  const headers = { ...options.headers, "X-Loopwarden-Console": "1" };
  const signal = AbortSignal.timeout(timeoutMs);
  const response = await fetch(`api/${path}`, { ...options, headers, signal }).catch(() => {
    throw new ApiError(0, "Loopwarden cannot be reached.");
  });
  const drift = (Date.parse(response.headers.get("Date") ?? "") - Date.now()) / 1000;
  skew = Math.abs(drift) > 3 ? drift : 0; // The header is only good to a second.
  if (response.ok || response.status === 304) return response;
  const body = await response.json().catch(() => null);
  throw new ApiError(response.status, body?.error?.message ?? `Status ${response.status}.`);
}
