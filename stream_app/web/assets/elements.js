// Building the page. Names come from users' records, so text is never parsed as HTML.

export const html = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);

export const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

export const byId = (id) => document.getElementById(id);

const present = (children) => children.flat(Infinity).filter((child) => child != null && child !== false);

function fill(element, { style, ...attributes }, children) {
  element.handlers = {};
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element[name] = element.handlers[name] = value;
    else if (value != null) element.setAttribute(name, value);
  }
  Object.assign(element.style, style);
  element.append(...present(children));
  return element;
}

/**
 * Makes an element's content equal to `children`, by changing what differs. The elements on the
 * page stay, and with them focus, scrolling and a click that has begun. A `data-key` says which
 * element of a list is which.
 */
export function draw(parent, ...children) {
  const wanted = [...html("div", {}, children).childNodes];
  const keyOf = (node) => node?.dataset?.key;
  const keys = new Set(wanted.map(keyOf));
  const keyed = new Map();
  for (const old of [...parent.children].filter((child) => keyOf(child) != null)) {
    if (keys.has(keyOf(old))) keyed.set(keyOf(old), old);
    else old.remove();
  }
  let next = parent.firstChild;
  for (const fresh of wanted) {
    const isAlike = keyOf(next) == null && next?.nodeName === fresh.nodeName;
    const old = keyOf(fresh) == null ? isAlike && next : keyed.get(keyOf(fresh));
    if (old) update(old, fresh);
    if (old && old === next) next = next.nextSibling;
    else parent.insertBefore(old || fresh, next);
  }
  while (parent.childNodes.length > wanted.length) parent.lastChild.remove();
}

function update(old, fresh) {
  if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
  if (old.nodeType === Node.TEXT_NODE) return;
  for (const name of old.getAttributeNames()) if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) === value) continue;
    if (name === "style")
      old.style.cssText = value; // the security policy refuses the attribute
    else old.setAttribute(name, value);
  }
  for (const name in { ...old.handlers, ...fresh.handlers }) old[name] = fresh.handlers[name] ?? null;
  old.handlers = fresh.handlers;
  draw(old, [...fresh.childNodes]);
}

export function holdsSelection(element) {
  const selection = getSelection();
  return !selection.isCollapsed && selection.containsNode(element, true);
}

/** A touch screen leaves `:hover` on whatever was tapped last. */
export const isPointedAt = (element) => !matchMedia("(pointer: coarse)").matches && element.matches(":hover");

/** Draws an update, unless text in the element is selected, or it is `.steady` and pointed at. */
export function drawUpdate(element, ...children) {
  const waits = holdsSelection(element) || (element.matches(".steady") && isPointedAt(element));
  element.classList.toggle("held", waits && element.hasChildNodes());
  if (!element.matches(".held")) draw(element, children);
}

/** The order that is on the page, with newcomers at its end. */
export const keepOrder = (shown, current) => [...new Set([...shown, ...current])];

/** Text on one line, which shows in full when the pointer rests on it. */
export const clipped = (text, name = "", tag = "span") =>
  html(tag, { class: `clip ${name}`, title: text }, text);

export const remark = (text) => html("p", { class: "faint" }, text);

export const inPercent = (share) => `${(100 * share).toFixed(2)}%`;

/** A bar for each [name, value]. With negative values, they start from a common zero. */
export function bars(entries, spell, colourOf) {
  const values = entries.map(([, value]) => value);
  const low = Math.min(0, ...values);
  const length = (value) => inPercent(value / (Math.max(0, ...values) - low || 1));
  const cells = entries.map(([name, value]) => {
    const place = { width: length(Math.abs(value)), marginLeft: length(Math.min(value, 0) - low) };
    return [
      clipped(name),
      html("div", {}, html("div", { class: "bar", style: { ...place, background: colourOf(name, value) } })),
      html("span", { class: "amount" }, spell(value)),
    ];
  });
  return html("div", { class: "bars" }, cells);
}
