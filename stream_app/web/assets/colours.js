// One palette for all of a model's trees, so that a colour means the same in each.

import { html, inPercent } from "./elements.js";
import { number } from "./numbers.js";

const CLASS_COLOURS = ["#2f7fc1", "#e0702f", "#1f9e89", "#9467bd", "#d4a514", "#d1557f", "#7a9a2e"];

const fade = (colour, strength) =>
  `color-mix(in oklab, ${colour} ${inPercent(Math.min(Math.max(strength, 0), 1))}, var(--middle))`;

const key = (colour, text) =>
  html("span", {}, html("i", { class: "swatch", style: { background: colour } }), text);

/** A node has its commonest class's colour, paler where the classes are mixed. */
export function classPalette(classes) {
  const ofClass = (name) => CLASS_COLOURS[classes.indexOf(name)] ?? "var(--faint)";
  const keys = classes.slice(0, CLASS_COLOURS.length).map((name) => key(ofClass(name), name));
  return {
    ofClass,
    ofNode: (node) => fade(ofClass(node.label), node.score ** 2),
    legend: [
      keys,
      classes.length > keys.length && key(ofClass(null), "others"),
      html("span", {}, "paler is more mixed"),
    ],
  };
}

/** A node is blue below the mean of this tree's root, and orange above it. */
export function numberPalette(nodes) {
  const mean = nodes[0].score;
  const parents = new Set(nodes.map((node) => node.parent));
  const leaves = nodes.filter((node) => !parents.has(node.index));
  const sum = (amount) => leaves.reduce((total, leaf) => total + leaf.records * amount(leaf), 0);
  const spread = (2 * sum((leaf) => Math.abs(leaf.score - mean))) / sum(() => 1) || 1;
  return {
    ofNode: ({ score }) =>
      fade(score < mean ? "var(--low)" : "var(--high)", (Math.abs(score - mean) / spread) ** 0.7),
    legend: [
      key("var(--low)", "lower"),
      key("var(--middle)", `average, ${number(mean)}`),
      key("var(--high)", "higher"),
    ],
  };
}
