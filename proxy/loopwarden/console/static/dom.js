// Views describe elements with `h`, and `patch` brings the page in line with them. An element that
// stays is never made again, so it keeps its focus and whatever was typed into it. A string only
// ever becomes a text node.

/** `name` is a tag with classes, as in "p.note". Siblings that can come and go need a `key`. */
export function h(name, props, ...children) {
  const [tag, ...classes] = name.split(".");
  const { key, class: more, ...rest } = props ?? {};
  rest.class = [...classes, more].filter(Boolean).join(" ") || null;
  return { tag, key, props: rest, children };
}

const made = new WeakMap();

export function patch(parent, children) {
  const focused = document.activeElement;
  patchChildren(parent, children);
  if (focused?.isConnected && focused !== document.activeElement) {
    focused.focus({ preventScroll: true }); // Moving an element blurs it.
  }
}

function patchChildren(parent, children) {
  const old = new Map([...parent.childNodes].map((node) => [made.get(node)?.identity, node]));
  const nodes = [...identified(children, "")].map(([identity, view]) => {
    const isText = typeof view !== "object";
    const node =
      old.get(identity) ??
      (isText ? document.createTextNode("") : document.createElement(view.tag));
    old.delete(identity);
    if (!isText) {
      patchProps(node, made.get(node)?.props ?? {}, view.props);
      patchChildren(node, view.children);
    } else if (node.textContent !== String(view)) {
      node.textContent = view;
    }
    made.set(node, { identity, props: view.props });
    return node;
  });
  for (const node of old.values()) node.remove();
  let next = parent.firstChild;
  for (const node of nodes) {
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
}

/** A child without a key is known by its place, which a sibling that is left out still holds. */
function* identified(children, path) {
  for (const [index, view] of children.entries()) {
    if (Array.isArray(view)) {
      yield* identified(view, `${path}${index}.`);
    } else if (view || view === 0) {
      yield [`${view.tag ?? "text"} ${view.key == null ? path + index : `=${view.key}`}`, view];
    }
  }
}

function patchProps(node, before, props) {
  for (const name of Object.keys({ ...before, ...props })) {
    const value = props[name];
    if (value === before[name]) continue;
    if (name.startsWith("on")) node[name] = value ?? null;
    else if (value == null || value === false) node.removeAttribute(name);
    else node.setAttribute(name, value === true ? "" : value);
  }
}
