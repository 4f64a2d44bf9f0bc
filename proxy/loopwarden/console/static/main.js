// Follows the address, and draws its page inside the frame.

import { AppContext } from "./actions.js";
import { signIn } from "./api.js";
import { Header, SignIn, Standing } from "./parts/frame.js";
import { usePolling } from "./polling.js";
import { routeOf } from "./routes.js";
import { html, render, useEffect, useLayoutEffect, useRef, useState } from "./ui.js";

const NOTICE_MS = 6000;

function App() {
  const [route, setRoute] = useState(() => routeOf(location.hash));
  const [notice, setNotice] = useState({ text: "", failed: false });
  const notify = (text = "", failed = false) => setNotice({ text, failed });
  const { session, status, open, path, data, error, refresh } = usePolling(route);
  const waiting = open?.holds.length ?? 0;
  useFocus(path);

  useEffect(() => {
    const timer = notice.text ? setTimeout(notify, NOTICE_MS) : undefined;
    return () => clearTimeout(timer);
  }, [notice]);

  useLayoutEffect(() => {
    const navigate = () => setRoute(routeOf(location.hash));
    if (route.token) {
      history.replaceState(null, "", "#/");
      signIn(route.token)
        .catch((failure) => notify(failure.message, true))
        .then(navigate);
    }
    addEventListener("hashchange", navigate);
    return () => removeEventListener("hashchange", navigate);
  }, [route.token]);

  useLayoutEffect(() => void scrollTo(0, 0), [route.path]);
  useLayoutEffect(() => {
    document.title = `${waiting ? `(${waiting}) ` : ""}${route.title} · Loopwarden`;
  });

  function content() {
    const page = html`<${route.Page} ...${route} data=${data} />`;
    if (session === null) return html`<${SignIn} />`;
    if (path !== route.path) return html`<p class="faint">Loading…</p>`;
    if (data) return html`<div class="page" key=${path}>${page}</div>`;
    return html`
      <div class="empty">
        <h1 tabindex="-1">${error?.message}</h1>
        <p><a href="#/runs">See all runs</a></p>
      </div>`;
  }

  const warning = data && error && `${error.message} This page may be out of date.`;
  const context = { canAct: !session?.read_only, agentsUrl: status?.agents_url, notify, refresh };
  return html`
    <${AppContext.Provider} value=${context}>
      <${Header} session=${session} section=${route.section} waiting=${waiting} />
      ${warning && html`<p class="fault" role="alert">${warning}</p>`}
      <main><${Standing} session=${session} status=${status} />${content()}</main>
      <div class="notices" role="status">
        ${notice.text && html`<p class=${notice.failed && "failed"}>${notice.text}</p>`}
      </div>
    <//>`;
}

/** Focuses the heading of a new page, or when the focused element goes. @param {string} [path] */
function useFocus(path) {
  const lastPath = useRef(path);
  const focused = /** @type {HTMLElement} */ (document.activeElement);
  useLayoutEffect(() => {
    const hasMoved = lastPath.current !== undefined && lastPath.current !== path;
    const isLost = focused !== document.body && document.activeElement === document.body;
    lastPath.current = path;
    if (!hasMoved && !isLost) return;
    // An element that was only reordered has lost the focus too, and gets it back.
    const target = !hasMoved && focused.isConnected ? focused : document.querySelector("h1");
    target?.focus({ preventScroll: true });
  });
}

render(html`<${App} />`, /** @type {HTMLElement} */ (document.getElementById("app")));
