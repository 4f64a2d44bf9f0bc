// The menu above every page, and the form for signing in.

import { useAction } from "../actions.js";
import { signIn, signOut } from "../api.js";
import { badge, block } from "../format.js";
import { html } from "../ui.js";

const MENU = {
  "#/": "Needs you",
  "#/runs": "Runs",
  "#/report": "Report",
  "#/policies": "Policies",
};
const READ_ONLY =
  "Your token is read-only, so there are no buttons to decide or steer. To act, sign in with another.";

/** @param {{session?: Api.Session, section: string, waiting: number}} props */
export function Header({ session, section, waiting }) {
  const { act } = useAction();
  const links = Object.entries(MENU).map(
    ([href, label]) => html`
      <a href=${href} aria-current=${href === section ? "page" : null}>
        ${label}${href === "#/" && waiting > 0 && html`<span class="count">${waiting}</span>`}
      </a>`,
  );
  const menu = html`
    <nav aria-label="Pages">${links}</nav>
    <div class="person">
      <span class="faint">${session?.name}</span>
      ${session?.read_only && badge("read-only")}
      <button class="quiet" onClick=${() => act(signOut)}>Sign out</button>
    </div>`;
  return html`
    <header class="top">
      <a class="brand" href="#/"><img src="static/icon.svg" alt="" />Loopwarden</a>
      ${session && menu}
    </header>`;
}

/** What holds for every page. @param {{session?: Api.Session, status?: Api.Status}} props */
export const Standing = ({ session, status }) => html`
  ${status?.config_error && html`<${RefusedConfiguration} why=${status.config_error} />`}
  ${session?.read_only && html`<p class="standing faint">${READ_ONLY}</p>`}`;

/** @param {{why: string}} props */
const RefusedConfiguration = ({ why }) => html`
  <section class="panel standing refused" role="alert">
    <h2>The configuration file was refused</h2>
    ${block(why)}
    <p>The previous configuration still applies. Correct the file, and it is loaded at once.</p>
  </section>`;

export function SignIn() {
  const { submit } = useAction();
  const onSubmit = submit((fields) => signIn(String(fields.get("token")).trim()));
  return html`
    <form class="panel sign-in" onSubmit=${onSubmit}>
      <h1 tabindex="-1">Sign in</h1>
      <p class="faint">
        Open the link that <code>loopwarden serve</code> printed, or give a token: your own, or
        the one in <code>LOOPWARDEN_ADMIN_TOKEN</code>.
      </p>
      <label>Token<input name="token" type="password" required autofocus /></label>
      <button class="primary">Sign in</button>
    </form>`;
}
