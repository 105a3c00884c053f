const format = (options) => new Intl.NumberFormat("en", options).format;
const fourDigits = format({ maximumSignificantDigits: 4 });

export const whole = format({ maximumFractionDigits: 0 });
export const compact = format({ notation: "compact", maximumSignificantDigits: 3 });
export const percent = format({ style: "percent", maximumFractionDigits: 1 });
export const count = (amount, noun) => `${whole(amount)} ${noun}${amount === 1 ? "" : "s"}`;

export function number(value) {
  const size = Math.abs(value);
  if (size >= 1e15 || (size > 0 && size < 1e-4)) return value.toExponential(2);
  return size >= 1000 ? whole(value) : fourDigits(value);
}

/** A score's fields, the most telling first. `naive` is what the baseline answers. */
const MEASURES = [
  { name: "RMSE", field: "rmse", baseline: "rmse_baseline", naive: "mean", spell: number },
  { name: "bias", field: "bias", spell: number },
  { name: "MAE", field: "mae", baseline: "baseline", naive: "baseline", spell: number },
  { name: "log-loss", field: "log_loss", baseline: "log_loss_baseline", naive: "class shares", spell: number },
  { name: "AUC", field: "auc", spell: number },
  { name: "error rate", field: "error_rate", baseline: "baseline", naive: "commonest class", spell: percent },
];

/** The measures that a score has. Snapshots of format 1 may have only MAE or the error rate. */
export const measures = (score) => MEASURES.filter(({ field }) => score?.[field] != null);
