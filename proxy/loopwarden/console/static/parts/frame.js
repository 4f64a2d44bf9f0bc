// What surrounds every page: the menu, who is signed in, and notices.

import { signOut } from "../api.js";
import { h } from "../dom.js";
import { badge } from "../format.js";
import { act, state } from "../state.js";

const MENU = [
  ["home", "#/", "Needs you"],
  ["runs", "#/runs", "Runs"],
  ["spend", "#/spend", "Spend"],
  ["policies", "#/policies", "Policies"],
];

export function frame(section, waiting, fault, content) {
  const { person, notice } = state;
  const link = ([name, href, label]) =>
    h(
      "a",
      { href, "aria-current": name === section && "page" },
      label,
      name === "home" && waiting > 0 && h("span.count", null, waiting),
    );
  return [
    h(
      "header.top",
      null,
      h("a.brand", { href: "#/" }, h("img", { src: "static/icon.svg", alt: "" }), "Loopwarden"),
      person && h("nav", { "aria-label": "Pages" }, MENU.map(link)),
      person &&
        h(
          "div.person",
          null,
          h("span.faint", null, person.name),
          person.read_only && badge("read-only"),
          h("button.quiet", { onclick: () => act("leaving", signOut) }, "Sign out"),
        ),
    ),
    fault && h("p.fault", { role: "alert" }, `${fault.message} This page may be out of date.`),
    h("main", null, content),
    h(
      "div.notices",
      { role: "status" },
      notice && h("p", { class: notice.failed && "failed" }, notice.text),
    ),
  ];
}
