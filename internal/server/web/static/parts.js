// @ts-check
// Fetches parts of the page from the server, and puts them in place.

/**
 * Returns the HTML at an address, or null if the server did not give it.
 * @param {string} url
 * @returns {Promise<DocumentFragment | null>}
 */
export async function load(url) {
  const offline = /** @type {HTMLElement} */ (document.getElementById("offline"));
  const template = document.createElement("template");
  try {
    const response = await fetch(url);
    offline.hidden = response.status < 500;
    if (response.status === 401) location.reload();
    if (!response.ok) return null;
    template.innerHTML = await response.text();
  } catch {
    offline.hidden = false;
    return null;
  }
  showClocks(template.content);
  return template.content;
}

/**
 * Writes times of day in the reader's own zone.
 * @param {ParentNode} root
 */
export function showClocks(root) {
  for (const time of root.querySelectorAll("time")) {
    if (time.className === "clock") time.textContent = new Date(time.dateTime).toLocaleTimeString();
  }
}

/** The attributes that the reader's own doings set. */
const ownAttributes = ["open", "style", "aria-busy", "data-sending"];

/**
 * Makes a node like a fresh one, and touches only what differs. So the focus, a
 * selection, what has been typed and what has been opened all stay.
 * @param {Node} node
 * @param {Node} fresh
 */
export function morph(node, fresh) {
  if (!(node instanceof Element && fresh instanceof Element)) {
    if (node.nodeValue !== fresh.nodeValue) node.nodeValue = fresh.nodeValue;
    return;
  }
  if (node.hasAttribute("data-lazy") || node.isEqualNode(fresh)) return;
  for (const name of new Set([...node.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (ownAttributes.includes(name) || value === node.getAttribute(name)) continue;
    if (value === null) node.removeAttribute(name);
    else node.setAttribute(name, value);
  }

  // What has no id is matched in order, with the next of its kind.
  const unmatched = /** @type {Map<string, ChildNode[]>} */ (new Map());
  for (const child of node.childNodes) unmatched.get(key(child))?.push(child) ?? unmatched.set(key(child), [child]);
  const pairs = [...fresh.childNodes].map((child) => ({ child, old: unmatched.get(key(child))?.shift() }));
  for (const gone of [...unmatched.values()].flat()) gone.remove();
  let next = node.firstChild;
  for (const { child, old } of pairs) {
    if (old) morph(old, child);
    // Text that is in the way is taken out until its own turn, since an element that moves loses the focus.
    while (old instanceof Element && next instanceof Text) {
      next = next.nextSibling;
      next?.previousSibling?.remove();
    }
    if (old && old === next) next = next.nextSibling;
    else node.insertBefore(old ?? child, next);
  }
}

/** @param {Node} node */
function key(node) {
  return node.nodeName + (node instanceof Element ? "#" + node.id : "");
}

/**
 * Brings the element with an id up to date with its namesake in a part.
 * @param {DocumentFragment} part
 * @param {string} id
 */
export function update(part, id) {
  const node = document.getElementById(id);
  const fresh = part.getElementById(id);
  if (!node || !fresh) return;
  if (fresh.dataset.title) document.title = `${fresh.dataset.title} · Belay`;
  morph(node, fresh);
}

/**
 * Returns a function that has work done soon: once at a time, with a pause after each.
 * @param {number} pause in milliseconds
 * @param {() => Promise<void>} work
 */
export function paced(pause, work) {
  let wanted = false;
  let busy = false;
  return async () => {
    wanted = true;
    if (busy) return;
    for (busy = true; wanted; ) {
      wanted = false;
      await work().catch(reportError);
      await new Promise((resolve) => setTimeout(resolve, pause));
    }
    busy = false;
  };
}
