// A chart's frame. Places are shares of its width and height, so it fits any size without a redraw.

import { html, inPercent, svg } from "./elements.js";

/** About `wanted` round numbers that enclose `least` and `most`. */
export function roundTicks(least, most, wanted) {
  const rough = (most - least || Math.abs(most) || 1) / wanted;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * ([1, 2, 2.5, 5].find((factor) => factor * power >= rough) ?? 10);
  const first = Math.floor(least / step);
  return Array.from(
    { length: Math.max(Math.ceil(most / step) - first, 1) + 1 },
    (_, n) => (first + n) * step,
  );
}

/** The function from a value to its share of the way from `low` to `high`. */
export const scale = (low, high) => (value) => Math.min(Math.max((value - low) / (high - low || 1), 0), 1);

export const line = (name, points) =>
  svg("polyline", {
    class: `series ${name}`,
    points: points.map(([x, y]) => `${x.toFixed(4)},${(1 - y).toFixed(4)}`).join(" "),
  });

export const placed = (x, y) => ({ left: inPercent(x), bottom: inPercent(y) });

/** `across` and `up` are ticks, as [share, text]. `marks` are elements that have been `placed`. */
export function plot(label, { across, up, lines, marks }) {
  return html(
    "div",
    { class: "plot", role: "img", "aria-label": label },
    html(
      "div",
      {},
      up.map(([y, text]) => html("div", { class: "level", style: placed(0, y) }, html("span", {}, text))),
    ),
    html(
      "div",
      {},
      across.map(([x, text]) => html("span", { class: "tick", style: { left: inPercent(x) } }, text)),
    ),
    svg("svg", { viewBox: "0 0 1 1", preserveAspectRatio: "none" }, lines),
    html("div", {}, marks),
  );
}
