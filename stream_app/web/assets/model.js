// One model's page. Every part has a fixed height, so that no update moves another part.

import { address, remember } from "./address.js";
import { calibration } from "./calibration.js";
import { errorChart } from "./chart.js";
import { byId, clipped, draw, drawUpdate, html, inPercent, keepOrder, remark } from "./elements.js";
import { Inside } from "./inside.js";
import { learnerTables } from "./learners.js";
import {
  compact,
  comparison,
  count,
  dateAndTime,
  number,
  percent,
  signed,
  whole,
  wholePercent,
} from "./numbers.js";
import { ask } from "./server.js";
import { chips, howWell, whatIsPredicted } from "./words.js";

export class ModelPage {
  element = byId("model");
  #refresh;
  #inside;
  #features = []; // names, in the order of the page
  #isAsked = true; // whether the user waits for the next view, which is then drawn whatever they point at

  constructor(refresh) {
    this.#refresh = refresh;
    this.#inside = new Inside(refresh);
    byId("target").onchange = ({ target }) => {
      remember({ target: target.value });
      this.#inside.follow();
      this.#redraw();
    };
    byId("sort-features").onclick = () => this.#redraw();
  }

  open() {
    [this.#features, this.#isAsked] = [[], true];
    this.#inside.open();
    scrollTo(0, 0);
  }

  async fetch() {
    const { model: name, target } = address();
    const view = await ask("dashboard/model", { model: name, target, versions: this.#inside.versions });
    return { ...view, inside: view.model && (await this.#inside.fetch(view.model)) };
  }

  notice = ({ model }) => (model ? null : `There is no model “${address().model}”.`);

  show({ model, inside }) {
    const put = (id, ...children) => (this.#isAsked ? draw : drawUpdate)(byId(id), children);
    const byName = new Map(model.features.map((feature) => [feature.name, feature]));
    this.#features = keepOrder(this.#features, byName.keys()).filter((name) => byName.has(name));
    const isSorted = this.#features.every((name, place) => name === model.features[place].name);
    byId("sort-features").classList.toggle("absent", isSorted);

    put("name", clipped(model.model, "", "h1"));
    put("flags", chips(model.flags));
    put("about", html("p", {}, whatIsPredicted(model, this.#features)), html("p", {}, howWell(model)));
    put("figures", figures(model));
    put("errors", errorChart(model));
    put("events", events(model));
    put("learners", learnerTables(model));
    put("calibration", calibration(model));
    put("features", featureTable(this.#features.map((name) => byName.get(name))));
    draw(
      byId("target"),
      model.targets.map((name) => html("option", { "data-key": name, value: name }, name)),
    );
    if (this.#isAsked || byId("target") !== document.activeElement) byId("target").value = model.target;
    byId("target").parentElement.hidden = model.targets.length < 2;
    this.#inside.show(model, inside);
    this.#isAsked = false;
  }

  #redraw() {
    [this.#features, this.#isAsked] = [[], true];
    this.#refresh();
  }
}

function figures({
  task,
  quantile,
  loss,
  rise,
  score,
  learners: [main],
  version,
  time,
  expired,
  overall_ratio: overall,
}) {
  const figure = (title, value, spell, note) =>
    html(
      "div",
      {},
      clipped(title, "", "dt"),
      html("dd", {}, clipped(value == null ? "–" : spell(value), "", "b"), clipped(note, "", "small")),
    );
  const right = (wrong) => percent(1 - wrong);
  const leaning = score.bias ? `answers run ${score.bias < 0 ? "low" : "high"}` : "";
  const tendency = quantile == null ? leaning : "intended, for a quantile";
  return [
    rise
      ? figure("Against its usual", rise, comparison, "lately")
      : figure(
          "Against baseline",
          loss?.ratio,
          comparison,
          overall == null ? "lately" : `lately; ${comparison(overall)} overall`,
        ),
    task === "regression"
      ? [
          figure("Inside 90% interval", score.coverage, percent, "should be near 90%"),
          figure("Bias", score.bias, (bias) => signed(bias, number), tendency),
        ]
      : [
          figure(
            "Right class",
            score.error_rate,
            right,
            score.baseline == null ? "" : `baseline ${right(score.baseline)}`,
          ),
          figure("AUC", score.auc, number, "0.5 is a guess, 1 perfect"),
        ],
    figure(
      "Records learned",
      main.records,
      whole,
      expired ? `${count(expired, "label")} never came` : `version ${version}`,
    ),
    figure(
      "Last record",
      time,
      (at) => dateAndTime(at).split(", ")[0],
      time ? new Date(time).toLocaleTimeString("en-GB", { timeZoneName: "short" }) : "its time is not known",
    ),
  ];
}

function events({ notes, events }) {
  const items = events.toReversed().map(({ kind, records, text, time }) => {
    const when = time ? dateAndTime(time) : `after ${count(records, "record")}`;
    return html(
      "li",
      {},
      html("small", {}, html("b", { class: `event ${kind}` }, kind), ` ${when}`),
      html("p", {}, text),
    );
  });
  const warnings = notes.map((note) => html("li", { class: "warning" }, note));
  return warnings.length + items.length
    ? html("ol", {}, warnings, items)
    : remark("No warning, drift, burst or rollback so far.");
}

function featureTable(features) {
  if (!features.length) return remark("No feature has been seen yet.");
  const most = Math.max(...features.map(({ importance }) => importance)) || 1;
  const rows = features.map(({ name, importance, health, vanished, shifted }) => {
    const bar = html("div", { class: "bar", style: { width: inPercent(importance / most) } });
    const usual = health && `usually ${wholePercent(health.usual_missing)}`;
    return html(
      "tr",
      { "data-key": name },
      clipped(name, "", "td"),
      html("td", {}, html("div", { class: "share" }, html("div", {}, bar), wholePercent(importance))),
      html(
        "td",
        { class: vanished ? "bad" : null, title: usual },
        health ? wholePercent(health.missing) : "–",
      ),
      html(
        "td",
        { class: shifted ? "shifted" : null },
        health?.shift == null
          ? "–"
          : `${signed(Math.round(10 * health.shift) / 10, (x) => (x < 10 ? x.toFixed(1) : compact(x)))} σ`,
      ),
    );
  });
  const columns = {
    Feature: null,
    Importance: "Its share of what the model explains",
    Missing: "The share of recent records that lack it",
    Shift: "How far its recent numbers are from the earlier ones, in standard deviations",
  };
  const heading = Object.entries(columns).map(([name, title]) => html("th", { title }, name));
  return html("table", {}, html("thead", {}, html("tr", {}, heading)), html("tbody", {}, rows));
}
