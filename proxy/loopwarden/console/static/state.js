// What the page remembers besides the API's data, and how a view asks for something to be done.

export const state = {
  /** Who is signed in: undefined until that is known, and null for nobody. */
  person: undefined,
  /** What is unfolded, being edited or under way on this page, by name. */
  local: new Map(),
  notice: null,
};

const NOTICE_MS = 6000;

export const redraw = () => dispatchEvent(new Event("redraw"));
export const refresh = () => dispatchEvent(new Event("refresh"));
export const canAct = () => !state.person.read_only;

export function set(name, value) {
  state.local.set(name, value);
  redraw();
}

export const toggle = (name) => set(name, !state.local.get(name));

export function notify(text, failed = false) {
  const notice = (state.notice = { text, failed });
  redraw();
  setTimeout(() => {
    if (state.notice === notice) state.notice = null;
    redraw();
  }, NOTICE_MS);
}

/** Does `work` unless it is already under way, and shows what it returns or why it failed. */
export async function act(name, work) {
  if (state.local.get(name)) return;
  set(name, true);
  try {
    const outcome = await work();
    if (outcome) notify(outcome);
  } catch (error) {
    notify(error.message, true);
  } finally {
    set(name, false);
    refresh();
  }
}
