import { signIn } from "../api.js";
import { h } from "../dom.js";
import { heading } from "../format.js";
import { act } from "../state.js";

function onsubmit(event) {
  event.preventDefault();
  const token = event.target.elements.token.value.trim();
  act("signing in", () => signIn(token));
}

export const signInForm = () =>
  h(
    "form.panel.sign-in",
    { onsubmit },
    heading("Sign in"),
    h(
      "p.faint",
      null,
      ["Open the link that ", h("code", null, "loopwarden serve"), " printed, or give a token: "],
      ["your own, or the one in ", h("code", null, "LOOPWARDEN_ADMIN_TOKEN"), "."],
    ),
    h(
      "label",
      null,
      "Token",
      h("input", { name: "token", type: "password", required: true, autofocus: true }),
    ),
    h("button.primary", null, "Sign in"),
  );
