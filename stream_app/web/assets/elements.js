// Building the page. Names come from users' records, so text is never parsed as HTML.

export const html = (tag, attributes, ...children) =>
  fill(document.createElement(tag), attributes, children);

export const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

function fill(element, { style, ...attributes }, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element[name] = value;
    else if (value != null) element.setAttribute(name, value);
  }
  Object.assign(element.style, style);
  element.append(...children.flat().filter((child) => child != null));
  return element;
}

/** Text on one line, which shows in full when the pointer rests on it. */
export const clipped = (text, name = "", tag = "span") =>
  html(tag, { class: `clip ${name}`, title: text }, text);

export const remark = (text) => html("p", { class: "faint" }, text);

/** A bar for each [name, value]. With negative values, they start from a common zero. */
export function bars(entries, spell, { signed = false } = {}) {
  const values = entries.map(([, value]) => value);
  const low = Math.min(0, ...values);
  const percent = (value) => `${(100 * value) / (Math.max(0, ...values) - low || 1)}%`;
  const cells = entries.flatMap(([name, value]) => {
    const style = { width: percent(Math.abs(value)), marginLeft: percent(Math.min(value, 0) - low) };
    const direction = !signed ? "" : value < 0 ? "down" : "up";
    return [
      clipped(name),
      html("div", {}, html("div", { class: `bar ${direction}`, style })),
      html("span", { class: "amount" }, spell(value)),
    ];
  });
  return html("div", { class: "bars" }, cells);
}
