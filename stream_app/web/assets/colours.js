const CLASS_COLOURS = ["#2f7fc1", "#e0702f", "#1f9e89", "#9467bd", "#d4a514", "#d1557f", "#7a9a2e"];

const fade = (colour, strength) =>
  `color-mix(in oklab, ${colour} ${100 * Math.min(Math.max(strength, 0), 1)}%, var(--middle))`;

/** A node's colour: its class, paler where less sure; or blue below the mean and orange above. */
export function palette({ task, nodes }) {
  if (task === "classification") {
    return (node) => fade(CLASS_COLOURS[node.choice % CLASS_COLOURS.length], node.score ** 2);
  }
  const mean = nodes[0].score;
  const leaves = nodes.filter((node) => !node.children.length);
  const sum = (amount) => leaves.reduce((total, leaf) => total + leaf.records * amount(leaf), 0);
  const spread = (2 * sum((leaf) => Math.abs(leaf.score - mean))) / sum(() => 1) || 1;
  return ({ score }) =>
    fade(score < mean ? "var(--low)" : "var(--high)", (Math.abs(score - mean) / spread) ** 0.7);
}
