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

/** How a task's error is called, read from a score, and spelled. */
export const ERRORS = {
  regression: { name: "MAE", of: (score) => score?.mae, spell: number, naive: "mean" },
  classification: {
    name: "error rate",
    of: (score) => score?.error_rate,
    spell: percent,
    naive: "commonest class",
  },
};
