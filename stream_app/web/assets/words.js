// What a model predicts and how well, for someone who has not met it.

import { html } from "./elements.js";
import { MEASURES, comparison, count, percent } from "./numbers.js";

const NAMED = 5;

export const LEARNERS = { boosted: "Boosted model", stream: "Stream tree", id3: "ID3 tree" };

/** The server's flags, the gravest first. */
export const FLAGS = {
  worse: "Worse than baseline",
  sudden: "Suddenly worse",
  vanished: "Feature vanished",
  silent: "Silent",
  warnings: "Warnings",
  paused: "Paused",
};

export const chips = (flags) => flags.map((flag) => html("span", { class: `chip ${flag}` }, FLAGS[flag]));

const strong = (text) => html("b", {}, text);

function listed(names, type = "conjunction") {
  const rest = names.length > NAMED + 1 ? [`${names.length - NAMED} more`] : names.slice(NAMED);
  return new Intl.ListFormat("en-GB", { type }).format([...names.slice(0, NAMED), ...rest]);
}

export function whatIsPredicted({ target, targets, classes, quantile }, features) {
  if (target == null) return "This model has learned nothing yet.";
  let what = ["the number ", strong(target)];
  if (classes.length)
    what = [
      "whether ",
      strong(target),
      ` is ${listed(
        classes.map((name) => `“${name}”`),
        "disjunction",
      )},`,
    ];
  if (quantile != null)
    what = ["a value that ", strong(target), ` stays below ${percent(quantile)} of the time,`];
  const others = targets.length > 1 && ` It has ${count(targets.length - 1, "other target")}.`;
  return ["Predicts ", what, ` from ${listed(features) || "no feature"}.`, others];
}

export function howWell({ loss, rise, learners }) {
  if (!loss) return "No prediction has been scored yet.";
  const { name, field, naive, spell } = MEASURES.find((measure) => measure.field === loss.measure);
  const subject =
    { rmse: "typical error (RMSE)", mae: "average error (MAE)", log_loss: "error (log-loss)" }[field] ?? name;
  const own = [
    `On recent records ${learners[0].learner === "boosted" ? "the boosted model’s" : "its"} ${subject} is `,
    strong(spell(loss.value)),
  ];
  // Bad labels harm the baseline as well, so beating it would be no comfort.
  if (rise) {
    const usual = ` than its usual ${spell(loss.value / rise)}.`;
    return [own, ". That is ", strong(comparison(rise)), usual, " If its records were faulty, roll it back."];
  }
  if (loss.ratio == null) return [own, "."];
  const verdict = comparison(loss.ratio);
  const link = verdict === "the same" ? "as" : "than";
  return [
    own,
    ". That is ",
    strong(verdict),
    ` ${link} the baseline, which always answers ${naive} and scores ${spell(loss.baseline)}.`,
  ];
}
