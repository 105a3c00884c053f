// Whether what a model says comes true: recent records, in groups of similar predictions.

import { html, remark } from "./elements.js";
import { compact, count, number, percent } from "./numbers.js";
import { line, placed, plot, roundTicks, scale } from "./plot.js";
import { LEARNERS } from "./words.js";

export function calibration({ task, targets, quantile, calibration: found }) {
  if (!found) return remark("This is shown once the model has scored enough predictions.");
  const { bins, learner, target, label } = found;
  const values = bins.flatMap(({ predicted, observed }) => [predicted, observed]);
  const levels = roundTicks(Math.min(...values), Math.max(...values), 4);
  const share = scale(levels[0], levels.at(-1));
  const spell = task === "regression" ? number : percent;
  const ticks = levels.map((level) => [share(level), Math.abs(level) >= 1e4 ? compact(level) : spell(level)]);
  const points = bins.map(({ predicted, observed }) => [share(predicted), share(observed)]);
  const marks = bins.map(({ records, predicted, observed }, place) => {
    const title = `${count(records, "record")}: predicted ${spell(predicted)}, observed ${spell(observed)}`;
    return html("div", { class: `dot ${learner}`, title, style: placed(...points[place]) });
  });
  const chance = label == null ? "probability of each class" : `probability of “${label}”`;
  const subject = `${LEARNERS[learner]}: ${task === "regression" ? "prediction" : chance}${targets.length > 1 ? ` for ${target}` : ""}`;
  const advice =
    quantile == null ? "On the dashed line they agree." : "A quantile differs from the average by design.";
  const lines = [
    line("baseline", [
      [0, 0],
      [1, 1],
    ]),
    line(learner, points),
  ];
  return [
    html("div", { class: "legend faint" }, `${subject} (across), and what happened (up). ${advice}`),
    plot("Observed against predicted", { across: ticks, up: ticks, lines, marks }),
  ];
}
