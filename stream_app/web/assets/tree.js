// A collapsible tree. Only the rows in sight exist as elements, so its size does not matter.

import { clipped, draw, html, svg } from "./elements.js";
import { mapShapes } from "./map.js";
import { compact, count } from "./numbers.js";
import { ask } from "./server.js";
import { LEARNERS } from "./words.js";

const ROW_HEIGHT = 26;
const FIRST_ROWS = 12;
const HINT = "Choose a node to read its rule. The figure on its row describes the records that reached it.";

export class TreePanel {
  #learner;
  #absent;
  #pin;
  #parts;
  #view = null;
  #nodes = [];
  #colour;
  #visible = [];
  #taken = new Set();
  #revealed = new Set();
  #said = null;
  #rule = null;
  // Nodes are renumbered as the tree grows, so these two remember them by their conditions.
  #toggled = new Map();
  #selected = null;

  /** `pin` is called when the user starts to explore the tree. */
  constructor(card, learner, absent, pin) {
    [this.#learner, this.#absent, this.#pin] = [learner, absent, pin];
    const button = (text, open) => html("button", { onclick: () => this.#openAll(open) }, text);
    const list = { class: "rows scroll", role: "tree", tabindex: 0, "aria-label": LEARNERS[learner] };
    const handlers = {
      onscroll: () => this.#drawRows(),
      onkeydown: (key) => this.#press(key),
      ontouchmove: () => void pin(),
    };
    const parts = (this.#parts = {
      about: html("small", { class: "clip" }),
      actions: html("span", { class: "actions" }, button("Expand", true), button("Collapse", false)),
      map: svg("svg", { class: "map", "aria-hidden": true }),
      rows: html("div", { ...list, ...handlers }, html("div", { role: "none" })),
      rule: html("pre", { class: "rule scroll" }),
    });
    card.append(
      html("h2", {}, LEARNERS[learner], parts.about, parts.actions),
      parts.map,
      parts.rows,
      parts.rule,
    );
  }

  reset() {
    this.#toggled.clear();
    this.#revealed.clear();
    this.#selected = null;
    this.#parts.rows.scrollTop = 0;
  }

  show(view, colour) {
    const { about, actions, map, rows, rule } = this.#parts;
    const taken = new Set([...this.#taken].map((node) => node.key));
    [this.#view, this.#nodes, this.#colour] = [view, view.trees[this.#learner] ?? [], colour];
    const exists = this.#nodes.length > 0;
    for (const part of [actions, map, rows, rule]) part.toggleAttribute("hidden", !exists);
    draw(about, exists ? count(this.#nodes.length, "node") : this.#absent);
    if (!exists) return;
    link(this.#nodes);
    openBusiest(this.#nodes[0]);
    this.#taken = new Set(this.#nodes.filter((node) => taken.has(node.key))); // until the form's answer comes
    this.#said = null;
    this.#draw();
    this.#loadRule();
  }

  /** Marks the path of the form's record, and with `reveal` opens the tree along it. */
  mark(answer, reveal) {
    if (!this.#nodes.length) return;
    const own =
      answer?.versions === this.#view.versions && answer.learners.find((x) => x.learner === this.#learner);
    const path = new Set(own ? own.path : []);
    const nodes = this.#nodes.filter((node) => path.has(node.index));
    this.#taken = new Set(nodes);
    this.#said = own && own.words && { key: nodes.at(-1).key, words: own.words };
    if (reveal) this.#revealed = new Set(nodes.map((node) => node.key));
    this.#draw();
    if (reveal && this.#visible.includes(nodes.at(-1))) this.#scrollTo(nodes.at(-1));
    this.#drawRule();
  }

  #isOpen(node) {
    const isUsual = this.#revealed.has(node.key) || Boolean(node.open);
    return node.children.length > 0 && (this.#toggled.get(node.key) ?? isUsual);
  }

  #openAll(open) {
    this.#pin();
    for (const node of this.#nodes) this.#toggled.set(node.key, open || !node.depth);
    this.#draw();
  }

  #toggle(node) {
    this.#pin();
    this.#toggled.set(node.key, !this.#isOpen(node));
    this.#draw();
  }

  #select(node) {
    this.#pin();
    this.#selected = node.key;
    for (let above = node.above; above; above = above.above) this.#toggled.set(above.key, true);
    this.#draw();
    this.#scrollTo(node);
    this.#parts.rule.scrollTop = 0;
    this.#loadRule();
  }

  #scrollTo(node) {
    const { rows } = this.#parts;
    const top = this.#visible.indexOf(node) * ROW_HEIGHT;
    rows.scrollTop = Math.min(top, Math.max(rows.scrollTop, top + ROW_HEIGHT - rows.clientHeight));
    this.#drawRows();
  }

  async #loadRule() {
    const [view, key] = [this.#view, this.#selected];
    const node = this.#nodes.find((each) => each.key === key);
    let text = key == null ? HINT : "The newest tree no longer has the rule that you chose.";
    if (node) {
      const query = { model: view.model, versions: view.versions, learner: this.#learner, node: node.index };
      text = await ask("dashboard/rule", query).catch((error) => error.message);
    }
    if (view !== this.#view || key !== this.#selected) return;
    this.#rule = { key, text };
    this.#drawRule();
  }

  #drawRule() {
    const endsHere = this.#said && this.#said.key === this.#rule?.key;
    const result = html("b", {}, endsHere && `The form’s record ends here, and gets ${this.#said.words}.\n`);
    this.#parts.rule.classList.toggle("hint", this.#selected == null);
    draw(this.#parts.rule, result, this.#rule?.text);
  }

  #press(event) {
    const place = this.#visible.findIndex((node) => node.key === this.#selected);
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
    for (const node of this.#nodes) {
      if (!node.above || (shown.has(node.above) && this.#isOpen(node.above))) shown.add(node);
    }
    this.#visible = [...shown];
    const deepest = this.#visible.reduce((depth, node) => Math.max(depth, node.depth), 1);
    rows.style.setProperty("--indent", `min(14px, ${30 / deepest}cqw)`);
    rows.firstChild.style.height = `${shown.size * ROW_HEIGHT}px`;
    const options = { colour: this.#colour, taken: this.#taken, choose: (x) => this.#select(x) };
    draw(map, mapShapes(this.#nodes[0], options));
    this.#drawRows();
  }

  #drawRows() {
    const { rows } = this.#parts;
    const first = Math.max(Math.floor(rows.scrollTop / ROW_HEIGHT) - FIRST_ROWS, 0);
    const inSight = this.#visible.slice(first, first + 3 * FIRST_ROWS + 1);
    draw(
      rows.firstChild,
      inSight.map((node, n) => this.#row(node, first + n)),
    );
    rows.setAttribute("aria-activedescendant", `${this.#learner}-selected`);
  }

  #row(node, position) {
    const isSelected = node.key === this.#selected;
    const attributes = {
      "data-key": node.index,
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

/** Gives each node its `above`, `children` and `depth`. Parents come first. */
function link(nodes) {
  const byIndex = new Map(nodes.map((node) => [node.index, node]));
  for (const node of nodes) {
    const above = byIndex.get(node.parent);
    Object.assign(node, { above, depth: above ? above.depth + 1 : 0, children: [] });
    above?.children.push(node);
  }
}

/** Opens the nodes that most records reach, until the panel is full. */
function openBusiest(root) {
  const closed = [root];
  for (let rows = 1; closed.length;) {
    const node = closed.sort((a, b) => a.records - b.records).pop();
    if (node !== root && rows + node.children.length > FIRST_ROWS) continue;
    node.open = true;
    rows += node.children.length;
    if (rows < FIRST_ROWS) closed.push(...node.children);
  }
}
