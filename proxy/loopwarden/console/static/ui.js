// Preact, its hooks and its templates. A string in a template is never parsed as markup.

import htm from "./vendor/htm.js";
import { h } from "./vendor/preact.js";

export * from "./vendor/hooks.js";
export { createContext, render } from "./vendor/preact.js";
export const html = htm.bind(h);
