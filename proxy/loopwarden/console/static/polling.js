import { get } from "./api.js";
import { useEffect, useState } from "./ui.js";

const POLL_MS = 1000;
const HIDDEN_POLL_MS = 5000;

/**
 * @typedef {object} Polled
 * @property {Api.Session | null} [session] Undefined until it is known, and null if signed out.
 * @property {Api.HoldList} [open] The open holds, which every page counts.
 * @property {Api.Status} [status]
 * @property {string} [path] The page that `data` and `error` belong to.
 * @property {unknown} [data]
 * @property {import("./api.js").ApiError} [error]
 */

/** Polls for a page's data. @param {import("./routes.js").Route} route */
export function usePolling(route) {
  const [polled, setPolled] = useState(/** @type {Polled} */ ({}));
  const [refreshes, setRefreshes] = useState(0);
  const refresh = () => setRefreshes((count) => count + 1);

  useEffect(() => {
    let stopped = false;
    /** @param {Polled} previous */
    async function poll(previous) {
      if (stopped || route.token) return;
      const began = performance.now();
      const next = await load(route, previous);
      if (stopped) return;
      setPolled(next);
      if (next.session !== null) setTimeout(poll, pauseAfter(performance.now() - began), next);
    }
    poll(polled);
    document.addEventListener("visibilitychange", refresh);
    return () => {
      stopped = true;
      document.removeEventListener("visibilitychange", refresh);
    };
  }, [route, refreshes]);

  return { ...polled, refresh };
}

/** A costly page, such as a search of a large ledger, is asked for less often. @param {number} tookMs */
function pauseAfter(tookMs) {
  if (document.hidden) return HIDDEN_POLL_MS;
  return Math.min(HIDDEN_POLL_MS, Math.max(POLL_MS, 4 * tookMs));
}

/** @param {import("./routes.js").Route} route @param {Polled} previous @returns {Promise<Polled>} */
async function load(route, previous) {
  const { path } = route;
  const oldData = previous.path === path ? previous.data : undefined;
  try {
    const requests = Promise.all([
      get("session"),
      get("status"),
      get("holds"),
      route.load(route, oldData),
    ]);
    const [session, status, open, data] = await requests;
    return { session, status, open, path, data };
  } catch (thrown) {
    const error = /** @type {import("./api.js").ApiError} */ (thrown);
    if (error.status === 401) return { session: null, path };
    const session = await get("session").catch(() => previous.session);
    const status = await get("status").catch(() => previous.status);
    const isRefused = error.status >= 400 && error.status < 500;
    return { ...previous, session, status, path, error, data: isRefused ? undefined : oldData };
  }
}
