// A model's learners side by side, in a table for each target and set of records.

import { clipped, html, remark } from "./elements.js";
import { measures } from "./numbers.js";
import { LEARNERS } from "./words.js";

export const learnerTables = ({ comparisons, quantile }) =>
  comparisons.length
    ? comparisons.map((each) => table(each, quantile))
    : remark("No prediction has been scored yet.");

function table({ target, records, scores }, quantile) {
  const [[, first]] = scores;
  const columns = measures(first);
  const cell = (value, spell, isBest) =>
    html("td", { class: isBest ? "best" : null }, value == null ? "–" : spell(value));
  const row = (style, name, cells) =>
    html("tr", {}, html("td", {}, html("span", { class: `key ${style}` }, name)), cells);
  // These measures all favour the middle, so they name no best among quantiles.
  const hasBest = scores.length > 1 && quantile == null;
  const least = hasBest && Math.min(...scores.map(([, score]) => score[columns[0]?.field] ?? Infinity));
  const rows = scores.map(([learner, score]) => {
    const cells = columns.map(({ field, spell }, place) =>
      cell(score[field], spell, !place && score[field] === least),
    );
    return row(learner, LEARNERS[learner], cells);
  });
  return html(
    "table",
    {},
    html("caption", {}, html("b", {}, target), ` on ${records}`),
    html(
      "thead",
      {},
      html(
        "tr",
        {},
        html("th", {}, "Learner"),
        columns.map(({ name }) => clipped(name, "", "th")),
      ),
    ),
    html(
      "tbody",
      {},
      rows,
      row(
        "baseline",
        "Baseline",
        columns.map(({ baseline, spell }) => cell(first[baseline], spell)),
      ),
    ),
  );
}
