// A model's error over time, beside its baseline, with what happened to it.

import { html, inPercent, remark } from "./elements.js";
import { compact, count, dateAndTime, measures } from "./numbers.js";
import { line, placed, plot, roundTicks, scale } from "./plot.js";
import { LEARNERS } from "./words.js";

const TICKS = 5;
const [MINUTE, HOUR, DAY] = [60e3, 3600e3, 86400e3];
const STEPS = [
  ...[1, 2, 5, 10, 30].flatMap((length) => [length * 1000, length * MINUTE]),
  ...[1, 3, 6, 12].map((hours) => hours * HOUR),
  ...[1, 2, 7, 14, 28, 91, 365].map((days) => days * DAY),
].sort((a, b) => a - b);

export function errorChart({ learners, targets, events, times }) {
  const [main] = learners;
  const [measure] = measures(main.history.at(-1));
  if (!measure) return remark("The chart starts once some predictions have been scored.");
  // ID3 is scored from one rebuild to the next, which are other stretches.
  const drawn = learners.filter(({ learner }) => learner !== "id3" || learner === main.learner);
  const series = [
    ...drawn.map(({ learner, history }) => ({
      style: learner,
      name: LEARNERS[learner],
      history,
      field: measure.field,
    })),
    { style: "baseline", name: "Baseline", history: main.history, field: measure.baseline },
  ]
    .map((x) => ({
      ...x,
      values: new Map(
        x.history.filter((score) => score[x.field] != null).map((score) => [score.records, score[x.field]]),
      ),
    }))
    .filter(({ values }) => values.size);

  const axis = timeAxis(main, times) ?? recordAxis(main);
  const highest = Math.max(...series.flatMap(({ values }) => [...values.values()]));
  const levels = roundTicks(0, highest, 4);
  const y = scale(0, levels.at(-1));
  const lines = series.toReversed().map(({ style, values }) => {
    const points = [...values].map(([records, value]) => [axis.x({ records }), y(value)]);
    return line(style, points.length > 1 ? points : [[0, points[0][1]], ...points]);
  });
  const timesByRecords = new Map(times);
  const stretches = main.history.map((score, place) => {
    const [left, right] = [place ? axis.x(main.history[place - 1]) : 0, axis.x(score)];
    const known = series.filter(({ values }) => values.has(score.records));
    const values = known.map(({ name, values }) => `${name}: ${measure.spell(values.get(score.records))}`);
    const title = [`Up to ${when({ ...score, time: timesByRecords.get(score.records) })}`, ...values].join(
      "\n",
    );
    return html("div", {
      class: "stretch",
      title,
      style: { ...placed(left, 0), width: inPercent(right - left) },
    });
  });
  const marks = events.map((event) => {
    const title = `${event.kind} at ${when(event)}: ${event.text}`;
    return html("div", { class: `mark event ${event.kind}`, title, style: placed(axis.x(event), 0) });
  });
  const subject = `${measure.name}${targets.length > 1 ? ", averaged over the targets," : ""} by ${axis.name}`;
  const keys = [
    series.map(({ style, name }) => html("span", { class: `key ${style}` }, name)),
    [...new Set(events.map(({ kind }) => kind))].map((kind) =>
      html("span", { class: `event ${kind}` }, kind),
    ),
  ];
  const up = levels.map((level) => [y(level), (highest >= 1e4 ? compact : measure.spell)(level)]);
  return [
    html("div", { class: "legend" }, html("span", { class: "faint" }, `${subject}; lower is better`), keys),
    plot(subject, { across: axis.ticks, up, lines, marks: [stretches, marks] }),
  ];
}

const when = ({ records, time }) => `${time ? `${dateAndTime(time)}, ` : ""}${count(records, "record")}`;

function recordAxis({ records, history }) {
  const end = Math.max(records, history.at(-1).records);
  const share = scale(0, end);
  const ticks = roundTicks(0, end, TICKS).filter((at) => at <= end && Number.isInteger(at));
  return {
    name: "records learned",
    x: (at) => share(at.records),
    ticks: ticks.map((at) => [share(at), compact(at)]),
  };
}

/** Null for a model that learned most of its records in a moment, or from a file, which has no times. */
function timeAxis({ history }, times) {
  let end = -Infinity;
  const known = times.map(([records, time]) => ({ records, time: (end = Math.max(end, Date.parse(time))) }));
  const start = known[0]?.time;
  if (known.length <= history.length / 2 || end - start < 2000) return null;
  const share = scale(start, end);
  const timeOf = (records) => {
    const next = known.findIndex((point) => point.records >= records);
    if (next <= 0) return next ? end : start;
    const [before, after] = [known[next - 1], known[next]];
    return before.time + (after.time - before.time) * scale(before.records, after.records)(records);
  };
  // A command's time is the clock's, which a replay of old records does not share.
  const x = ({ records, time }) =>
    share(Date.parse(time) >= start && Date.parse(time) <= end ? Date.parse(time) : timeOf(records));
  return { name: "time", x, ticks: timeTicks(start, end).map(([at, text]) => [share(at), text]) };
}

function timeTicks(start, end) {
  const rough = (end - start) / TICKS;
  const step = STEPS.find((length) => length >= rough) ?? Math.ceil(rough / STEPS.at(-1)) * STEPS.at(-1);
  const zone = new Date(start).getTimezoneOffset() * MINUTE;
  const clock = { hour: "2-digit", minute: "2-digit", second: step < MINUTE ? "2-digit" : undefined };
  const calendar = step > 28 * DAY ? { month: "short", year: "numeric" } : { day: "numeric", month: "short" };
  const spell = new Intl.DateTimeFormat("en-GB", step < DAY ? clock : calendar).format;
  const ticks = [];
  for (let at = Math.ceil((start - zone) / step) * step + zone; at <= end; at += step)
    ticks.push([at, spell(at)]);
  return ticks;
}
