const format = (options) => new Intl.NumberFormat("en", options).format;
const fourDigits = format({ maximumSignificantDigits: 4 });

export const whole = format({ maximumFractionDigits: 0 });
export const compact = format({ notation: "compact", maximumSignificantDigits: 3 });
export const wholePercent = format({ style: "percent" });
export const count = (amount, noun) => `${whole(amount)} ${noun}${amount === 1 ? "" : "s"}`;
export const signed = (value, spell) => `${value < 0 ? "−" : "+"}${spell(Math.abs(value))}`;

const [tenths, twoDigits] = [{ maximumFractionDigits: 1 }, { maximumSignificantDigits: 2 }].map((digits) =>
  format({ style: "percent", ...digits }),
);

/** A rare event's share keeps its digits. */
export const percent = (share) =>
  (Math.abs(share) < 0.01 && Math.abs(share) > 1e-5 ? twoDigits : tenths)(share);

export function number(value) {
  const size = Math.abs(value);
  if (size >= 1e15 || (size > 0 && size < 1e-4)) return value.toExponential(2);
  return size >= 1000 ? whole(value) : fourDigits(value);
}

/** A ratio of two losses, as in "23% better". */
export function comparison(ratio) {
  if (Math.abs(ratio - 1) < 0.005) return "the same";
  if (ratio >= 3) return `${compact(ratio)}× worse`;
  return `${wholePercent(Math.abs(1 - ratio))} ${ratio < 1 ? "better" : "worse"}`;
}

const SPANS = [
  [365 * 86400, "years"],
  [86400, "days"],
  [3600, "h"],
  [60, "min"],
];

export function duration(seconds) {
  const [size, unit] = SPANS.find(([length]) => seconds >= 2 * length) ?? [1, "s"];
  return `${Math.max(Math.floor(seconds / size), 0)} ${unit}`;
}

/** In the browser's time zone. */
export const dateAndTime = (time) =>
  new Date(time).toLocaleString("en-GB", { dateStyle: "medium", timeStyle: "short" });

/** A score's fields, the most telling first. `naive` is what the baseline answers. */
export const MEASURES = [
  { name: "RMSE", field: "rmse", baseline: "rmse_baseline", naive: "the average", spell: number },
  { name: "MAE", field: "mae", baseline: "baseline", naive: "a typical value", spell: number },
  { name: "bias", field: "bias", spell: (value) => signed(Number(value.toPrecision(2)), number) },
  {
    name: "log-loss",
    field: "log_loss",
    baseline: "log_loss_baseline",
    naive: "the usual odds",
    spell: number,
  },
  {
    name: "error rate",
    field: "error_rate",
    baseline: "baseline",
    naive: "the commonest class",
    spell: percent,
  },
  { name: "AUC", field: "auc", spell: number },
  { name: "pinball loss", field: "pinball", naive: "one fixed value", spell: number },
];

/** The measures that a score has. Snapshots of format 1 may have only MAE or the error rate. */
export const measures = (score) => MEASURES.filter(({ field }) => score?.[field] != null);
