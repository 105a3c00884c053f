// What stands above a model's trees: its figures, warnings, importances and drift.

import { drawErrors } from "./chart.js";
import { bars, clipped, html, remark } from "./elements.js";
import { compact, count, measures, number, percent, whole } from "./numbers.js";
import { preferred } from "./server.js";

const fill = (id, children) => document.getElementById(id).replaceChildren(...children);

export function drawOverview(views) {
  const view = preferred(views);
  const quantile = view.quantile == null ? "" : `the ${view.quantile} quantile of `;
  const about = [view.task, `predicts ${quantile}${view.targets.join(", ") || "nothing yet"}`];
  if (views.boosted) about.push(`${count(view.boosted_trees, "boosted tree")} on top of the stream tree`);
  fill("name", [view.model]);
  fill("about", [[...about, `version ${view.version}`].join(" · ")]);
  fill("figures", figures(view, views.boosted && views.stream));
  fill("scores", scores(view));
  const warnings = new Set(Object.values(views).flatMap((tree) => tree.warnings));
  fill("warnings", [...warnings].map((warning) => html("li", {}, warning)));
  const shares = view.features.filter((x) => x.importance > 0).map((x) => [x.name, x.importance]);
  fill("importances", [shares.length ? bars(shares, percent) : remark("No feature matters yet.")]);
  fill("drifts", drifts(view));
  drawErrors(document.getElementById("errors"), view);
}

const against = (score, { baseline, spell }) =>
  score?.[baseline] == null ? "" : `baseline ${spell(score[baseline])}`;

function figures({ records, metrics }, unboosted) {
  const figure = (title, value, format, note) =>
    value == null
      ? []
      : html("div", {}, html("dt", {}, title), html("dd", {}, format(value), html("small", {}, note)));
  const leading = (title, score, note) =>
    measures(score)
      .slice(0, 1)
      .flatMap((x) => figure(`${title} ${x.name}`, score[x.field], x.spell, note ?? against(score, x)));
  return [
    figure("Records", records, whole),
    leading("Overall", metrics),
    leading("Unboosted", unboosted?.metrics, "stream tree"),
    leading("Recent", metrics.recent),
    leading("Published", metrics.published, "on later records"),
    figure("Inside 90% interval", metrics.coverage, percent),
    figure("Labels never came", metrics.expired, whole),
  ].flat();
}

/** A line for each target, with all of its overall measures. */
function scores({ metrics }) {
  return Object.entries(metrics.targets ?? {}).map(([target, score]) => {
    const parts = measures(score).map((x) => {
      const naive = against(score, x);
      return `${x.name} ${x.spell(score[x.field])}${naive && ` (${naive})`}`;
    });
    return html("li", {}, `${target}: ${parts.join(" · ") || "not scored yet"}`);
  });
}

function drifts({ drifts }) {
  const items = drifts.map(({ records, where, error_before, error_after }) => {
    const change = `at ${compact(records)} · error ${number(error_before)} → ${number(error_after)}`;
    return html("li", {}, clipped(where || "The whole tree"), html("small", {}, change));
  });
  return items.length ? items.reverse() : [html("li", { class: "faint" }, "None so far.")];
}
