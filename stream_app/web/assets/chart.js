// A model's error over its stream, beside the naive baselines.

import { html, remark, svg } from "./elements.js";
import { compact, measures, whole } from "./numbers.js";

const MARGIN = { left: 44, right: 14, top: 8, bottom: 22 };

export function drawErrors(card, { metrics, drifts }) {
  const [chart, legend] = [card.querySelector(".chart"), card.querySelector(".legend")];
  const history = metrics.history?.length ? metrics.history : [metrics];
  const [error] = measures(history.at(-1));
  const hasLastValue = error?.baseline === "baseline"; // it is known for MAE and the error rate
  const series = [
    { style: "baseline", name: error?.naive, of: (score) => score[error?.baseline] },
    { style: "last", name: "last value", of: (score) => (hasLastValue ? score.last_value_baseline : null) },
    { style: "tree", name: `model’s ${error?.name}`, of: (score) => score[error?.field] },
  ]
    .map((line) => ({ ...line, scores: history.filter((score) => line.of(score) != null) }))
    .filter((line) => line.scores.length);
  const keys = [...series].reverse().concat(drifts.length ? { style: "drift", name: "drift" } : []);
  legend.replaceChildren(...keys.map(({ style, name }) => html("span", { class: style }, name)));
  if (!series.length) return chart.replaceChildren(remark("No record has been scored yet."));

  const [right, bottom] = [chart.clientWidth - MARGIN.right, chart.clientHeight - MARGIN.bottom];
  const end = history.at(-1).records || 1;
  const highest = Math.max(...series.flatMap((line) => line.scores.map(line.of))) || 1;
  const levels = ticks(highest, 4, Math.ceil);
  const x = (records = 0) => MARGIN.left + (right - MARGIN.left) * Math.min(records / end, 1);
  const y = (value) => bottom - ((bottom - MARGIN.top) * value) / levels.at(-1);
  const points = (line) => {
    const all = line.scores.map((score) => `${x(score.records)},${y(line.of(score))}`);
    return all.length > 1 ? all : [`${x(0)},${y(line.of(line.scores[0]))}`, ...all];
  };
  const spellLevel = highest >= 1e4 ? compact : error.spell;

  const grid = levels.flatMap((level) => [
    svg("line", { class: "grid", x1: x(0), x2: right, y1: y(level), y2: y(level) }),
    svg("text", { x: x(0) - 8, y: y(level) + 4, "text-anchor": "end" }, spellLevel(level)),
  ]);
  const axis = ticks(end, 6, Math.floor)
    .filter(Number.isInteger)
    .map((at) => svg("text", { x: x(at), y: bottom + 18, "text-anchor": "middle" }, compact(at)));
  const top = points(series.at(-1));
  const floor = [top.at(-1), top[0]].map((point) => `${point.split(",")[0]},${bottom}`);
  const area = svg("polygon", { class: "area", points: [...top, ...floor].join(" ") });
  const lines = series.map((line) =>
    svg("polyline", { class: `series ${line.style}`, points: points(line).join(" ") }),
  );
  const stretches = history.map((score, place) => {
    const left = x(history[place - 1]?.records);
    const known = series.filter((line) => line.of(score) != null);
    const values = known.map((line) => `${line.name}: ${error.spell(line.of(score))}`);
    const text = [`up to record ${whole(score.records ?? 0)}`, ...values.reverse()].join("\n");
    const box = { x: left, width: Math.max(x(score.records) - left, 0), height: bottom };
    return svg("rect", { class: "stretch", ...box }, svg("title", {}, text));
  });
  const marks = drifts.map(({ records, where }) => {
    const title = svg("title", {}, `record ${whole(records)}: ${where || "the whole tree"}`);
    return svg("path", { class: "mark", d: `M${x(records)} ${bottom - 7}l4 7h-8z` }, title);
  });
  const label = { role: "img", "aria-label": `The ${error.name} by records learned` };
  chart.replaceChildren(svg("svg", label, grid, axis, area, lines, stretches, marks));
}

/** About `wanted` round numbers from zero, ending just below or just above `most`. */
function ticks(most, wanted, round) {
  const power = 10 ** Math.floor(Math.log10(most / wanted));
  const step = power * [1, 2, 5, 10].find((factor) => factor * power >= most / wanted);
  return Array.from({ length: round(most / step) + 1 }, (_, place) => place * step);
}
