// How a component asks the API to do something, and reports the result.

import { createContext, useContext, useRef, useState } from "./ui.js";

export const AppContext = createContext({
  canAct: false,
  agentsUrl: "",
  notify: /** @type {(text: string, failed?: boolean) => void} */ (() => {}),
  refresh: () => {},
});

export const useCanAct = () => useContext(AppContext).canAct;

/** Runs one request at a time, and shows the text that it returns or why it failed. */
export function useAction() {
  const { notify, refresh } = useContext(AppContext);
  const [busy, setBusy] = useState(false);
  const running = useRef(false); // Two events can come before the next drawing.
  /** @param {() => Promise<unknown>} work */
  async function act(work) {
    if (running.current) return;
    running.current = true;
    setBusy(true);
    try {
      const outcome = await work();
      if (typeof outcome === "string") notify(outcome);
    } catch (error) {
      notify(/** @type {Error} */ (error).message, true);
    }
    running.current = false;
    setBusy(false);
    refresh();
  }
  /** Makes a form's submit handler. @param {(fields: FormData) => Promise<unknown>} work */
  const submit = (work) => (/** @type {SubmitEvent} */ event) => {
    event.preventDefault();
    act(() => work(new FormData(/** @type {HTMLFormElement} */ (event.target))));
  };
  return { busy, act, submit };
}

/** Makes a click handler for which a double click is one. @param {(event: MouseEvent) => void} handle */
export const once = (handle) => (/** @type {MouseEvent} */ event) =>
  event.detail > 1 || handle(event);

/** Makes a field's input handler. @param {(value: string) => void} handle */
export const inputTo = (handle) => (/** @type {Event} */ event) =>
  handle(/** @type {HTMLInputElement} */ (event.target).value);
