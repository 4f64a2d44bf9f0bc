// Calls to the JSON API. Paths are relative, so the console also works under a path prefix.

export class ApiError extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

const MOST_REMEMBERED = 20;
const remembered = new Map();
let skew = 0;

/** The proxy's time in seconds, since deadlines are by its clock. */
export const now = () => Date.now() / 1000 + skew;

export async function get(path) {
  const known = remembered.get(path);
  const response = await call(path, { headers: known ? { "If-None-Match": known.tag } : {} });
  const body = response.status === 304 ? known.body : await response.json();
  remembered.delete(path);
  remembered.set(path, { tag: response.headers.get("ETag"), body });
  if (remembered.size > MOST_REMEMBERED) remembered.delete(remembered.keys().next().value);
  return body;
}

export async function post(path, body = {}, patience = undefined) {
  const headers = { "Content-Type": "application/json" };
  const options = { method: "POST", headers, body: JSON.stringify(body), patience };
  return (await call(path, options)).json();
}

export async function signIn(token) {
  if (!/^[ -~]+$/.test(token)) throw new ApiError(401, "This token is not valid.");
  await call("session", { method: "POST", headers: { Authorization: `Bearer ${token}` } });
}

export async function signOut() {
  await call("session", { method: "DELETE" });
  remembered.clear();
}

async function call(path, { headers, patience = 30_000, ...options }) {
  let response;
  try {
    response = await fetch(`api/${path}`, {
      ...options,
      headers: { ...headers, "X-Loopwarden-Console": "1" },
      signal: AbortSignal.timeout(patience),
    });
  } catch {
    throw new ApiError(0, "Loopwarden cannot be reached.");
  }
  const drift = (Date.parse(response.headers.get("Date")) - Date.now()) / 1000;
  skew = Math.abs(drift) > 3 ? drift : 0; // The header is only good to a second.
  if (response.ok || response.status === 304) return response;
  const body = await response.json().catch(() => null);
  throw new ApiError(response.status, body?.error?.message ?? `Status ${response.status}.`);
}
