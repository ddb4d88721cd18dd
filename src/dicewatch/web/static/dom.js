// Builds and updates the page. Data only ever becomes text nodes and attribute values, never markup.

// An absent child leaves a comment, so that its siblings keep their places from one drawing to the next.
function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value != null && value !== false) node.setAttribute(name, value);
  }
  for (const child of children.flat(Infinity)) {
    node.append(child == null || child === false ? document.createComment("") : child);
  }
  return node;
}

export const html = (tag, attributes = {}, ...children) =>
  fill(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

export const classes = (...names) => names.filter(Boolean).join(" ");

// A row is known by its data-key, and a link by its address. Neither ever turns into another.
const keyOf = (node) => node.dataset?.key ?? (node.nodeName === "A" ? node.getAttribute("href") : null);

const rowsIn = (root) => new Map([...root.querySelectorAll("[data-rows] > [data-key]")].map((row) => [keyOf(row), row]));

// Changes only what differs, so that focus, a selection and a click under way survive each refresh.
export const show = (parent, ...children) => patchChildren(parent, html("div", {}, children), null);

// The same, but the children of each [data-rows] stay where they are. Keys must be unique on the page.
export function showInPlace(parent, ...children) {
  const fresh = html("div", {}, children);
  patchChildren(parent, fresh, { old: rowsIn(parent), fresh: rowsIn(fresh) });
}

function patchChildren(old, fresh, held) {
  if (held && old.hasAttribute("data-rows")) return patchRowsInPlace(old, fresh, held);
  const present = Map.groupBy(old.childNodes, keyOf);
  const aimedAt = held && old.querySelector(":scope > a:is(:hover, :focus)");
  if (aimedAt && ![...fresh.children].some((node) => keyOf(node) === keyOf(aimedAt))) return;
  const wanted = [...fresh.childNodes].map((node) => patch(present.get(keyOf(node))?.shift(), node, held));
  const kept = new Set(wanted);
  for (const node of [...old.childNodes]) if (!kept.has(node)) node.remove();
  arrange(old, wanted);
}

// A node loses the focus if it is moved, so the others are moved around it.
function arrange(parent, nodes) {
  let next = parent.firstChild;
  for (const node of nodes) {
    if (node === next || node.contains(document.activeElement)) next = node.nextSibling;
    else parent.insertBefore(node, next);
  }
}

// New rows go last, and those that have gone are struck out.
function patchRowsInPlace(old, fresh, held) {
  for (const row of old.children) {
    if (held.fresh.has(keyOf(row))) patch(row, held.fresh.get(keyOf(row)), held);
    else row.classList.add("gone");
  }
  old.append(...[...fresh.children].filter((row) => !held.old.has(keyOf(row))));
}

// Returns the node that is to stand on the page.
function patch(old, fresh, held) {
  if (old?.nodeName !== fresh.nodeName) return fresh;
  if (old.isEqualNode(fresh)) return old;
  if (old.nodeType === Node.TEXT_NODE) return Object.assign(old, { data: fresh.data });
  for (const name of old.getAttributeNames()) {
    if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  patchChildren(old, fresh, held);
  return old;
}
