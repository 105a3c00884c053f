// Predicts from a Treewire snapshot of format 1, 2 or 3, by the rules in snapshots.md.
//
//   import { predictor } from "./predict.mjs";
//   const predict = predictor(JSON.parse(message.value));
//   predict({ km: 3.2, city: "Oslo" }); // { minutes: { prediction: 14.1, interval: [9.8, 18.4] } }

const NUMBER = /^[+-]?((0|[1-9]\d*)(\.\d*)?|\.\d+)([eE][+-]?\d+)?$/;
const GAP = /^([+-]?(nan|NaN|NAN|inf|Inf|infinity|Infinity))?$/;
const TAIL = String.raw`(?:[.,]\d+)?(Z| ?UTC| ?([+-])([01]\d|2[0-3])(?::?([0-5]\d))?)?$`;
const EXTENDED = new RegExp(String.raw`^(\d{4})-(\d\d)-(\d\d)(?:[T ](\d\d):(\d\d)(?::(\d\d))?)?${TAIL}`);
const BASIC = new RegExp(String.raw`^(\d{4})(\d\d)(\d\d)T(\d\d)(\d\d)(\d\d)?${TAIL}`);
const LOCAL_DATE = /^(\d\d?)[-/.](\d\d?)[-/.](\d{4})(?: (\d\d?)(:.*))?$/;
const CALENDAR = [-62135596800, 253402300799]; // the years 1 to 9999, in seconds since 1970
const LIKELY_EPOCHS = [315532800, 4102444799]; // 1980 to 2099
const ZONE_RULES = [-2208988800, 4102444800]; // 1900 to 2100

/** A value as {number}, {category}, a timestamp's {written, offset}, or nothing. */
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
  const offset = match[4] && match[7] ? zoneSeconds(...match.slice(8)) : undefined;
  return { written: at / 1000 + hours * 3600 + minutes * 60 + seconds, offset };
}

const zoneSeconds = (sign, h = 0, m = 0, s = 0) => (sign === "-" ? -1 : 1) * (h * 3600 + m * 60 + +s);

/** The function from an instant to what the zone's clock shows, both in seconds since 1970. */
function clockOf(timeZone) {
  const { format } = new Intl.DateTimeFormat("en-US", { timeZone, timeZoneName: "longOffset" });
  return (instant) => {
    const zone = /GMT([+-])(\d\d):(\d\d)(?::(\d\d))?/.exec(format(1000 * clip(instant, ...ZONE_RULES)));
    return clip(instant + (zone ? zoneSeconds(...zone.slice(1)) : 0), ...CALENDAR);
  };
}

function calendar(seconds) {
  const at = new Date(1000 * seconds);
  return {
    hour: at.getUTCHours() + at.getUTCMinutes() / 60 + at.getUTCSeconds() / 3600,
    weekday: (at.getUTCDay() + 6) % 7,
    day: at.getUTCDate(),
    month: at.getUTCMonth() + 1,
    date: Math.floor(seconds / 86400),
  };
}

function epochSeconds(number, [first, last]) {
  const ticks = [1, 1e3, 1e6, 1e9].find((ticks) => Math.abs(number) < 1e11 * ticks);
  const seconds = Math.floor(number / ticks);
  return seconds >= first && seconds <= last ? seconds : undefined;
}

/** Text in the standard spelling, if it fits the convention. */
function respell(text, convention) {
  if (convention === "point" || convention === "comma") {
    const mark = convention === "point" ? "," : ".";
    const number = text.replace(/[$€£¥% ']/g, "").replaceAll(mark, "").replace(",", ".");
    return NUMBER.test(number) && !new RegExp(`[${mark}](?!\\d{3}(?!\\d))`).test(text) ? number : text;
  }
  const [, first, second, year, hour, rest] = LOCAL_DATE.exec(text) ?? [];
  if (!year) return text;
  const [day, month] = convention === "day-first" ? [first, second] : [second, first];
  const two = (digits) => digits.padStart(2, "0");
  const iso = `${year}-${two(month)}-${two(day)}${hour ? ` ${two(hour)}${rest}` : ""}`;
  return timestamp(iso) ? iso : text;
}

/** The category of a value whose feature is categorical. Give a long id as text or a BigInt. */
function categoryOf(value, exactIds) {
  const { number, category, written } = read(value);
  if (number === undefined) return written === undefined ? category : value;
  const isLong = Math.abs(number) >= 2 ** 53;
  if (isLong && exactIds && typeof value !== "number" && /^-?\d+$/.test(value)) return String(value);
  if (isLong && Math.abs(number) < 1e21) return String(BigInt(number));
  const isTiny = number !== 0 && Math.abs(number) < 1e-4;
  return isTiny ? number.toExponential().replace(/e-(\d)$/, "e-0$1") : String(number);
}

const flatten = (record, prefix = "") =>
  Object.entries(record).flatMap(([key, value]) => {
    if (value == null) return [];
    const isObject = typeof value === "object" && !Array.isArray(value);
    return isObject ? flatten(value, `${prefix}${key}.`) : [[prefix + key, value]];
  });

/** False and true as the feature's only input knows them, if it is a flag. */
function flagOf([{ kind, low, high }, ...others], categories) {
  if (others.length) return undefined;
  if (kind === "number") return (low ?? 0) >= 0 && (high ?? 0) <= 1 ? [0, 1] : undefined;
  const spellings = [["false", "true"], ["0", "1"]];
  return spellings.find((flag) => categories.length && categories.every((x) => flag.includes(x)));
}

/** The function from a record to its value for each input. `categories` is a Map by feature. */
function reader(reading, inputs, categories) {
  const { time_zone: zone = "as-written", missing = [], lists = [], epochs = [] } = reading;
  const onClock = clockOf(zone === "as-written" ? "UTC" : zone);
  const sentinels = missing.filter((marker) => NUMBER.test(marker)).map(Number);
  const conventions = new Map(Object.entries(reading.conventions ?? {}));
  const covers = (names, name) => names?.some((x) => name === x || name.startsWith(`${x}.`));

  function featureReader(name, own) {
    const known = categories.get(name) ?? [];
    const flag = flagOf(own, known);
    const isOfList = /\[(".*"|#\d+)\]$/s.test(name);
    const isEvident = known.map(read).some((x) => "number" in x || "written" in x);
    const isCategorical = isEvident || (!isOfList && covers(reading.categorical, name));
    const span = !isOfList && covers(reading.timestamps, name) ? CALENDAR : epochs.includes(name) && LIKELY_EPOCHS;
    return (value) => {
      if (typeof value === "string" && !isOfList) {
        if (missing.includes(value)) return {};
        if (conventions.has(name)) value = respell(value, conventions.get(name));
      }
      if (!isOfList && sentinels.includes(read(value).number)) return {};
      const typed = isCategorical ? { category: categoryOf(value, reading.exact_ids) } : read(value);
      const { number, category, written, offset } = typed;
      if (written !== undefined) {
        return calendar(offset === undefined || zone === "as-written" ? written : onClock(written - offset));
      }
      const instant = span ? epochSeconds(number, span) : undefined;
      if (instant !== undefined) return calendar(onClock(instant));
      const truth = ["0", "1", "false", "true"].indexOf(String(number ?? category));
      return flag && truth >= 0 ? { [own[0].kind]: flag[truth % 2] } : typed;
    };
  }

  function listFeatures([name, items]) {
    if (!Array.isArray(items)) return [[name, items]];
    if (!lists.includes(name)) return [];
    if (!covers(reading.categorical, name) && !items.some((x) => typeof x === "string" && !GAP.test(x))) {
      return items.map((item, place) => [`${name}[#${place}]`, item]);
    }
    const members = items.map((item) => categoryOf(item, true)).filter((x) => x !== undefined);
    return members.map((member) => [`${name}["${member}"]`, true]);
  }

  const byName = new Map(inputs.map(({ name }) => [name, []]));
  for (const input of inputs) byName.get(input.name).push(input);
  const readers = new Map([...byName].map(([name, own]) => [name, featureReader(name, own)]));
  return (record) => {
    const fields = flatten(record).flatMap(listFeatures);
    const typed = new Map(fields.map(([name, value]) => [name, readers.get(name)?.(value)]));
    return inputs.map(({ name, kind }) => typed.get(name)?.[kind]);
  };
}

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

export function predictor({ format, task, targets, sharpness, reading, inputs, outputs, nodes, boosting }) {
  if (![1, 2, 3].includes(format)) throw new Error(`Unknown snapshot format ${format}`);
  const categories = new Map();
  const notice = (name, more) => categories.set(name, [...(categories.get(name) ?? []), ...more]);
  for (const input of inputs) notice(input.name, Object.keys(input.effects ?? {}));
  for (const node of nodes) notice(node.feature, node.groups?.flat() ?? []);
  for (const column of boosting?.columns ?? []) notice(inputs[column.input].name, column.categories ?? []);
  const readRecord = reader(reading ?? {}, inputs, categories);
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
    inputs.forEach(({ slopes, limit }, i) => {
      if (x[i] !== undefined && slopes?.length) sum += slopes[o] * clip(x[i], -limit, limit);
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
    const x = readRecord(record);
    let node = nodes[0];
    while (node.feature != null && next(node, x[node.input]) != null) {
      node = nodes[next(node, x[node.input])];
    }
    const sums = sumTrees?.(x);
    return Object.fromEntries(targets.map((target) => [target, answer(node, x, sums, target)]));
  };
}
