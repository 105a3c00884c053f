// The whole tree at a glance: a band per level, each node as wide as its share of the records.

import { svg } from "./elements.js";

const LEVELS = 14;
const NARROWEST = 0.1; // percent; this bounds the shapes, however large the tree

export function mapShapes(root, { colour, taken, choose }) {
  const boxes = [{ node: root, left: 0, width: 100 }];
  for (const { node, left, width } of boxes) {
    const total = node.children.reduce((sum, child) => sum + child.records, 0);
    let edge = left;
    for (const child of node.depth + 1 < LEVELS ? node.children : []) {
      const share = width * (total ? child.records / total : 1 / node.children.length);
      if (share >= NARROWEST) boxes.push({ node: child, left: edge, width: share });
      edge += share;
    }
  }
  const band = 100 / (boxes.at(-1).node.depth + 1);
  // The path comes last, so that nothing covers its outline.
  boxes.sort((a, b) => taken.has(a.node) - taken.has(b.node));
  return boxes.map(({ node, left, width }) => {
    const attributes = {
      "data-key": node.index,
      class: taken.has(node) ? "taken" : null,
      x: `${left}%`,
      y: `${band * node.depth}%`,
      width: `${width}%`,
      height: `${band}%`,
      rx: 2,
      style: { fill: colour(node) },
      onclick: () => choose(node),
    };
    return svg("rect", attributes, svg("title", {}, `${node.condition} → ${node.answer}`));
  });
}
