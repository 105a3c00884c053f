// What stands above a model's trees: its figures, warnings, importances and drift.

import { drawErrors } from "./chart.js";
import { bars, clipped, html, remark } from "./elements.js";
import { ERRORS, compact, percent, whole } from "./numbers.js";

const fill = (id, children) => document.getElementById(id).replaceChildren(...children);

export function drawOverview(views) {
  const view = views.stream ?? views.id3;
  const about = [view.task, `predicts ${view.targets.join(", ") || "nothing yet"}`];
  fill("name", [view.model]);
  fill("about", [[...about, `version ${view.version}`].join(" · ")]);
  fill("figures", figures(view));
  const warnings = new Set(Object.values(views).flatMap((tree) => tree.warnings));
  fill("warnings", [...warnings].map((warning) => html("li", {}, warning)));
  const shares = view.features.filter((x) => x.importance > 0).map((x) => [x.name, x.importance]);
  fill("importances", [shares.length ? bars(shares, percent) : remark("No feature matters yet.")]);
  fill("drifts", drifts(view));
  drawErrors(document.getElementById("errors"), view);
}

function figures({ task, records, metrics }) {
  const { name, of, spell } = ERRORS[task];
  const figure = (title, value, format, note) =>
    value == null
      ? []
      : html("div", {}, html("dt", {}, title), html("dd", {}, format(value), html("small", {}, note)));
  const against = (score) => (score?.baseline == null ? "" : `baseline ${spell(score.baseline)}`);
  return [
    figure("Records", records, whole),
    figure(`Overall ${name}`, of(metrics), spell, against(metrics)),
    figure(`Recent ${name}`, of(metrics.recent), spell, against(metrics.recent)),
    figure("As published", of(metrics.published), spell, "on later records"),
    figure("Inside 90% interval", metrics.coverage, percent),
    figure("Labels never came", metrics.expired, whole),
  ].flat();
}

function drifts({ task, drifts }) {
  const { spell } = ERRORS[task];
  const items = drifts.map(({ records, where, error_before, error_after }) => {
    const change = `at ${compact(records)} · error ${spell(error_before)} → ${spell(error_after)}`;
    return html("li", {}, clipped(where || "The whole tree"), html("small", {}, change));
  });
  return items.length ? items.reverse() : [html("li", { class: "faint" }, "None so far.")];
}
