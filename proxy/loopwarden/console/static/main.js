// Chooses the page for the address, polls for its data, and draws it.

import * as api from "./api.js";
import { h, patch } from "./dom.js";
import { heading } from "./format.js";
import * as hold from "./pages/hold.js";
import * as home from "./pages/home.js";
import * as policies from "./pages/policies.js";
import * as run from "./pages/run.js";
import * as runs from "./pages/runs.js";
import * as spend from "./pages/spend.js";
import { frame } from "./parts/frame.js";
import { signInForm } from "./parts/sign-in.js";
import { notify, state } from "./state.js";

// A page has a `title`, a `section` of the menu, `load(route)` and `view(data, route)`.
const PAGES = [
  [/^\/runs\/([\w-]+)$/, run],
  [/^\/holds\/([\w-]+)$/, hold],
  [/^\/runs$/, runs],
  [/^\/spend$/, spend],
  [/^\/policies$/, policies],
  [/^/, home],
];
const POLL_MS = 1000;
const HIDDEN_POLL_MS = 5000;

let route, data, fault, timer;
let waiting = 0;
let round = 0;

async function navigate() {
  const [path, query] = location.hash.slice(1).split("?");
  const token = /^token=(.+)/.exec(path)?.[1];
  if (token) {
    history.replaceState(null, "", "#/");
    await api.signIn(new URLSearchParams(path).get("token")).catch((e) => notify(e.message, true));
    return navigate();
  }
  const [pattern, page] = PAGES.find(([pattern]) => pattern.test(path));
  const moved = route && route.path !== path;
  route = { path, page, id: pattern.exec(path)[1], query: new URLSearchParams(query) };
  if (moved) {
    data = fault = undefined;
    state.local.clear();
    draw();
    scrollTo(0, 0);
  }
  await poll();
  if (moved) document.querySelector("h1")?.focus({ preventScroll: true });
}

async function poll() {
  clearTimeout(timer);
  const mine = ++round;
  let loaded, failure;
  try {
    const open = api.get("holds");
    loaded = await Promise.all([api.get("session"), open, route.page.load({ ...route, open })]);
  } catch (error) {
    failure = error;
    loaded = await api.get("session").then(
      (person) => [person],
      () => [],
    );
  }
  if (mine !== round) return; // A later poll has overtaken this one.
  fault = failure;
  state.person = fault?.status === 401 ? null : (loaded[0] ?? state.person);
  if (!fault) [waiting, data] = [loaded[1].holds.length, loaded[2]];
  else if (fault.status >= 400 && fault.status < 500) data = undefined;
  draw();
  if (state.person === null) return;
  timer = setTimeout(poll, document.hidden ? HIDDEN_POLL_MS : POLL_MS);
}

function content() {
  if (state.person === null) return signInForm();
  if (data) return h("div.page", { key: route.path }, route.page.view(data, route));
  if (!fault) return h("p.faint", null, "Loading…");
  const back = h("a", { href: "#/runs" }, "See all runs");
  return h("div.empty", null, heading(fault.message), h("p", null, back));
}

function draw() {
  if (!route) return;
  const count = state.person ? waiting : 0;
  const hadFocus = document.activeElement !== document.body;
  document.title = `${count ? `(${count}) ` : ""}${route.page.title} · Loopwarden`;
  patch(document.getElementById("app"), frame(route.page.section, count, data && fault, content()));
  if (hadFocus && document.activeElement === document.body) {
    // What had the focus has gone, as a card does once it is decided.
    document.querySelector("h1")?.focus({ preventScroll: true });
  }
}

addEventListener("hashchange", navigate);
addEventListener("redraw", draw);
addEventListener("refresh", poll);
document.addEventListener("visibilitychange", () => route && !document.hidden && poll());
navigate();
