// Predicts from a Treewire snapshot of format 1 or 2, by the rules in snapshots.md.
//
//   import { predictor } from "./predict.mjs";
//   const predict = predictor(JSON.parse(message.value));
//   predict({ km: 3.2, city: "Oslo" }); // { minutes: { prediction: 14.1, interval: [9.8, 18.4] } }

const NUMBER = /^[+-]?((0|[1-9]\d*)(\.\d*)?|\.\d+)([eE][+-]?\d+)?$/;
const GAP = /^([+-]?(nan|NaN|NAN|inf|Inf|infinity|Infinity))?$/;
const TAIL = String.raw`(?:[.,]\d+)?(?:Z| ?UTC| ?[+-]\d\d(?::?\d\d)?)?$`;
const EXTENDED = new RegExp(String.raw`^(\d{4})-(\d\d)-(\d\d)(?:[T ](\d\d):(\d\d)(?::(\d\d))?)?${TAIL}`);
const BASIC = new RegExp(String.raw`^(\d{4})(\d\d)(\d\d)T(\d\d)(\d\d)(\d\d)?${TAIL}`);

/** A value's parts by input kind: {number}, {category}, the five of a timestamp, or none. */
function read(value) {
  const text = String(value ?? "");
  if (GAP.test(text)) return {};
  if (NUMBER.test(text)) return Math.abs(text) <= 1e100 ? { number: Number(text) } : {};
  return timestamp(text) ?? { category: /^(true|false)$/i.test(text) ? text.toLowerCase() : text };
}

function timestamp(text) {
  const match = EXTENDED.exec(text) ?? BASIC.exec(text);
  if (!match) return null;
  const [year, month, day, hours, minutes, seconds] = match.slice(1).map((part) => +(part ?? 0));
  const at = new Date(0);
  at.setUTCFullYear(year, month - 1, day);
  const exists = year > 0 && at.getUTCMonth() === month - 1 && at.getUTCDate() === day;
  if (!exists || hours > 23 || minutes > 59 || seconds > 59) return null;
  const hour = hours + minutes / 60 + seconds / 3600;
  return { hour, weekday: (at.getUTCDay() + 6) % 7, day, month, date: at / 86_400_000 };
}

/** The category of a value whose feature is categorical. */
function categoryOf(value) {
  const { number, category, date } = read(value);
  if (number === undefined) return date === undefined ? category : value;
  const isTiny = number !== 0 && Math.abs(number) < 1e-4;
  return isTiny ? number.toExponential().replace(/e-(\d)$/, "e-0$1") : String(number);
}

const flatten = (record, prefix = "") =>
  Object.entries(record).flatMap(([key, value]) =>
    value && typeof value === "object" ? flatten(value, `${prefix}${key}.`) : [[prefix + key, value]],
  );

const clip = (x, low, high) => Math.min(Math.max(x, low ?? -Infinity), high ?? Infinity);

/** A curve's height at x: straight between the knots, and flat beyond the outer ones. */
function interpolate(x, knots, heights) {
  const k = knots.findLastIndex((knot) => knot <= x);
  if (k < 0 || k === knots.length - 1) return heights[Math.max(k, 0)];
  return heights[k] + ((heights[k + 1] - heights[k]) / (knots[k + 1] - knots[k])) * (x - knots[k]);
}

function calibrate(score, { calibration, low, high }) {
  if (!calibration) return score;
  return clip(score + interpolate(score, calibration.knots, calibration.shifts), low, high);
}

/** Little-endian, like the typed arrays of all common processors. */
const unpack = (Type, base64) => new Type(Uint8Array.from(atob(base64), (c) => c.charCodeAt(0)).buffer);

function bin({ cuts, categories }, x) {
  if (x === undefined) return 0;
  if (typeof x === "string") return (categories ?? []).indexOf(x) + 1 || 63;
  return 1 + (cuts ?? []).filter((cut) => x > cut).length;
}

/** The function from a record's inputs to the boosted trees' sum of each value. */
function treeSums({ columns, roots, width, ...packed }) {
  const [column, left] = [unpack(Uint16Array, packed.column), unpack(Uint16Array, packed.left)];
  const [mask, values] = [unpack(BigUint64Array, packed.mask), unpack(Float32Array, packed.values)];
  return (x) => {
    const bins = columns.map((each) => BigInt(bin(each, x[each.input])));
    const sums = Array(width).fill(0);
    for (let i of roots) {
      while (left[i] !== i) i = left[i] + Number((mask[i] >> bins[column[i]]) & 1n);
      for (let v = 0; v < width; v++) sums[v] += values[i * width + v];
    }
    return sums;
  };
}

function softmax(scores, sharpness) {
  const best = Math.max(...scores);
  const weights = scores.map((s) => Math.exp(sharpness * (s - best)));
  const total = weights.reduce((a, b) => a + b);
  return weights.map((weight) => weight / total);
}

function next(node, x) {
  if (x === undefined) return node.missing;
  if (!node.groups) return node.children[(node.cuts ?? []).filter((cut) => x > cut).length];
  return node.children?.[node.groups.findIndex((group) => group.includes(x))] ?? node.other;
}

export function predictor({ format, task, targets, sharpness, inputs, outputs, nodes, boosting }) {
  if (format !== 1 && format !== 2) throw new Error(`Unknown snapshot format ${format}`);
  const categorical = new Set();
  const notice = (name, categories) => {
    if (categories.map(read).some((x) => "number" in x || "date" in x)) categorical.add(name);
  };
  for (const input of inputs) notice(input.name, Object.keys(input.effects ?? {}));
  for (const node of nodes) notice(node.feature, node.groups?.flat() ?? []);
  for (const column of boosting?.columns ?? []) notice(inputs[column.input].name, column.categories ?? []);
  const sumTrees = boosting && treeSums(boosting);
  // Each output with the calibration that comes last.
  const finals = outputs.map((x, o) => (boosting ? { ...x, calibration: boosting.mixes[o].calibration } : x));

  function score(node, x, output, o) {
    let sum = node.value[o];
    node.terms?.forEach((i, t) => {
      if (x[i] === undefined) return;
      sum += node.slopes[o][t] * (clip(x[i], inputs[i].low, inputs[i].high) - node.centers[t]);
    });
    sum = clip(sum, node.low?.[o], node.high?.[o]);
    inputs.forEach(({ effects }, i) => {
      if (x[i] !== undefined && Object.hasOwn(effects ?? {}, x[i])) sum += effects[x[i]][o];
    });
    return clip(sum + (output.offset ?? 0), output.low, output.high);
  }

  function interval(node, x, o, uncalibrated, prediction) {
    const { calibration, low, high } = finals[o];
    const lacking = inputs.filter((input, i) => input.margin && x[i] === undefined);
    const reach = (factors) => {
      const factor = factors ? interpolate(uncalibrated, calibration.knots, factors) : 1;
      return Math.hypot(node.margin[o] * factor, ...lacking.map((input) => input.margin[o]));
    };
    const ends = [prediction - reach(calibration?.below), prediction + reach(calibration?.above)];
    return format === 1 ? ends : ends.map((end) => clip(end, low, high));
  }

  /** From the stream tree's scores for one target's outputs to the boosted model's. */
  function mix(scores, own, sums) {
    let stream = scores.map((s, place) => calibrate(s, outputs[own[place]]));
    if (task === "classification") stream = softmax(stream, 1).map((p) => Math.log(Math.max(p, 1e-6)));
    return own.map((o, place) => {
      const { weight, bias, scale, values } = boosting.mixes[o];
      const added = values == null ? 0 : scale * sums[values];
      return clip(weight * stream[place] + bias + added, outputs[o].low, outputs[o].high);
    });
  }

  function answer(node, x, sums, target) {
    const own = [...outputs.keys()].filter((o) => outputs[o].target === target);
    if (!own.length) return { prediction: null };
    let uncalibrated = own.map((o) => score(node, x, outputs[o], o));
    if (boosting) uncalibrated = mix(uncalibrated, own, sums);
    const scores = own.map((o, place) => calibrate(uncalibrated[place], finals[o]));
    if (task === "regression") {
      const ends = node.margin ? interval(node, x, own[0], uncalibrated[0], scores[0]) : null;
      return { prediction: scores[0], interval: ends };
    }
    const probabilities = sharpness == null ? scores : softmax(scores, sharpness);
    return { prediction: outputs[own[scores.indexOf(Math.max(...scores))]].label, probabilities };
  }

  return (record) => {
    const fields = new Map(flatten(record));
    const x = inputs.map(({ name, kind }) => {
      const value = fields.get(name);
      return (categorical.has(name) ? { category: categoryOf(value) } : read(value))[kind];
    });
    let node = nodes[0];
    while (node.feature != null && next(node, x[node.input]) != null) {
      node = nodes[next(node, x[node.input])];
    }
    const sums = sumTrees?.(x);
    return Object.fromEntries(targets.map((target) => [target, answer(node, x, sums, target)]));
  };
}
