// A collapsible tree. Only the rows in sight exist as elements, so its size does not matter.

import { palette } from "./colours.js";
import { clipped, html, svg } from "./elements.js";
import { mapShapes } from "./map.js";
import { compact, count, measures } from "./numbers.js";
import { ask } from "./server.js";

const ROW_HEIGHT = 26;
const FIRST_ROWS = 12;

export class TreePanel {
  #learner;
  #absent;
  #parts;
  #view = null;
  #colour;
  #visible = [];
  #taken = new Set();
  // Nodes are renumbered as the tree grows, so these two remember them by their place in it.
  #toggled = new Map();
  #selected = null;

  constructor(card, learner, title, absent) {
    this.#learner = learner;
    this.#absent = absent;
    const button = (text, open) => html("button", { onclick: () => this.#openAll(open) }, text);
    const list = { class: "rows scroll", role: "tree", tabindex: 0, "aria-label": title };
    const handlers = { onscroll: () => this.#drawRows(), onkeydown: (key) => this.#press(key) };
    const parts = (this.#parts = {
      about: html("small", {}),
      actions: html("span", { class: "actions" }, button("Expand", true), button("Collapse", false)),
      map: svg("svg", { class: "map", "aria-hidden": true }),
      rows: html("div", { ...list, ...handlers }, html("div", { role: "none" })),
      rule: html("pre", { class: "rule scroll" }),
    });
    card.append(html("h2", {}, title, parts.about, parts.actions), parts.map, parts.rows, parts.rule);
  }

  show(view) {
    if (view === this.#view && view) return;
    const { about, actions, map, rows, rule } = this.#parts;
    if (view?.model !== this.#view?.model) {
      this.#toggled.clear();
      this.#selected = null;
      rows.scrollTop = 0;
      rule.textContent = "";
    }
    this.#view = view;
    for (const part of [actions, map, rows]) part.toggleAttribute("hidden", !view);
    about.textContent = view ? describe(view) : this.#absent;
    if (!view) return;
    link(view.nodes);
    openBusiest(view.nodes[0]);
    this.#colour = palette(view);
    this.#taken = new Set();
    this.#draw();
    this.#showRule();
  }

  /** Marks a record's path, and with `reveal` opens the tree along it alone. */
  mark(answer, reveal) {
    if (!this.#view) return;
    const path = new Set(answer?.version === this.#view.version ? answer.path : []);
    const nodes = this.#view.nodes.filter((node) => path.has(node.index));
    this.#taken = new Set(nodes);
    if (!reveal || !nodes.length) return this.#draw();
    for (const node of this.#view.nodes) this.#toggled.set(node.place, this.#taken.has(node));
    this.#parts.rows.scrollTop = 0;
    this.#reveal(nodes.at(-1));
  }

  #isOpen(node) {
    return node.children.length > 0 && (this.#toggled.get(node.place) ?? node.open ?? false);
  }

  #openAll(open) {
    for (const node of this.#view.nodes) this.#toggled.set(node.place, open || !node.depth);
    this.#draw();
  }

  #toggle(node) {
    this.#toggled.set(node.place, !this.#isOpen(node));
    this.#draw();
  }

  #select(node) {
    this.#selected = node.place;
    this.#reveal(node);
    this.#showRule();
  }

  #reveal(node) {
    for (let above = node.above; above; above = above.above) this.#toggled.set(above.place, true);
    this.#draw();
    const { rows } = this.#parts;
    const top = this.#visible.indexOf(node) * ROW_HEIGHT;
    rows.scrollTop = Math.min(top, Math.max(rows.scrollTop, top + ROW_HEIGHT - rows.clientHeight));
    this.#drawRows();
  }

  async #showRule() {
    const view = this.#view;
    const node = view.nodes.find(({ place }) => place === this.#selected);
    if (!node) return this.#parts.rule.replaceChildren();
    const query = { model: view.model, learner: this.#learner, node: node.index };
    const rule = await ask("dashboard/rule", query).catch(() => null);
    // If the tree has moved on, showing its next version asks again.
    if (view === this.#view && node.place === this.#selected && rule?.version === view.version) {
      this.#parts.rule.textContent = rule.lines.join("\n");
    }
  }

  #press(event) {
    const place = this.#visible.findIndex((node) => node.place === this.#selected);
    const node = this.#visible[place] ?? this.#visible[0];
    const go = (to) => to && this.#select(to);
    const action = {
      ArrowDown: () => go(this.#visible[place + 1]),
      ArrowUp: () => go(this.#visible[place - 1]),
      ArrowRight: () => (this.#isOpen(node) ? go(node.children[0]) : this.#toggle(node)),
      ArrowLeft: () => (this.#isOpen(node) ? this.#toggle(node) : go(node.above)),
      Home: () => go(this.#visible[0]),
      End: () => go(this.#visible.at(-1)),
    }[event.key];
    if (!action) return;
    event.preventDefault();
    action();
  }

  #draw() {
    const { map, rows } = this.#parts;
    const shown = new Set();
    for (const node of this.#view.nodes) {
      if (!node.above || (shown.has(node.above) && this.#isOpen(node.above))) shown.add(node);
    }
    this.#visible = [...shown];
    const deepest = this.#visible.reduce((depth, node) => Math.max(depth, node.depth), 1);
    rows.style.setProperty("--indent", `${Math.min(14, 220 / deepest)}px`);
    rows.firstChild.style.height = `${shown.size * ROW_HEIGHT}px`;
    const options = { colour: this.#colour, taken: this.#taken, choose: (x) => this.#select(x) };
    map.replaceChildren(...mapShapes(this.#view.nodes[0], options));
    this.#drawRows();
  }

  #drawRows() {
    const { rows } = this.#parts;
    const first = Math.max(Math.floor(rows.scrollTop / ROW_HEIGHT) - FIRST_ROWS, 0);
    const inSight = this.#visible.slice(first, first + 3 * FIRST_ROWS + 1);
    rows.firstChild.replaceChildren(...inSight.map((node, n) => this.#row(node, first + n)));
    rows.setAttribute("aria-activedescendant", `${this.#learner}-selected`);
  }

  #row(node, position) {
    const isSelected = node.place === this.#selected;
    const attributes = {
      id: isSelected ? `${this.#learner}-selected` : null,
      class: this.#taken.has(node) ? "row taken" : "row",
      role: "treeitem",
      "aria-level": node.depth + 1,
      "aria-expanded": node.children.length ? this.#isOpen(node) : null,
      "aria-selected": isSelected,
      style: { top: `${position * ROW_HEIGHT}px` },
      onclick: ({ target }) => (target.matches(".toggle") ? this.#toggle(node) : this.#select(node)),
    };
    return html(
      "div",
      attributes,
      html("span", { class: "guides", style: { width: `calc(${node.depth} * var(--indent))` } }),
      html("span", { class: "toggle" }),
      clipped(node.condition, "condition"),
      clipped(node.answer, "value"),
      html("span", { class: "swatch", style: { background: this.#colour(node) } }),
      html("small", { class: "records", title: count(node.records, "record") }, compact(node.records)),
    );
  }
}

function describe({ nodes, metrics }) {
  const error = measures(metrics).slice(0, 1).map((x) => `${x.name} ${x.spell(metrics[x.field])}`);
  return [count(nodes.length, "node"), ...error].join(" · ");
}

/** Gives each node its `above`, `children`, `depth` and `place`. Parents come first. */
function link(nodes) {
  const byIndex = new Map(nodes.map((node) => [node.index, node]));
  for (const node of nodes) {
    const above = byIndex.get(node.parent);
    const [depth, place] = above ? [above.depth + 1, `${above.place}.${above.children.length}`] : [0, ""];
    Object.assign(node, { above, depth, place, children: [] });
    above?.children.push(node);
  }
}

/** Opens the nodes that most records reach, until the panel is full. */
function openBusiest(root) {
  const closed = [root];
  for (let rows = 1; closed.length; ) {
    const node = closed.sort((a, b) => a.records - b.records).pop();
    if (node !== root && rows + node.children.length > FIRST_ROWS) continue;
    node.open = true;
    rows += node.children.length;
    if (rows < FIRST_ROWS) closed.push(...node.children);
  }
}
