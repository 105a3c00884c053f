// The table of all models. The server sorts and filters, and sends one page of rows.

import { address, linkTo, remember } from "./address.js";
import { byId, clipped, draw, drawUpdate, html, inPercent, keepOrder } from "./elements.js";
import { compact, comparison, dateAndTime, duration, whole } from "./numbers.js";
import { ask } from "./server.js";
import { FLAGS, chips } from "./words.js";

const COLUMNS = [
  { sort: "model", name: "Model", about: "Its name, and what it predicts" },
  {
    sort: "-loss",
    name: "Against baseline",
    about: "Its recent loss, against that of a model that reads no feature",
  },
  { sort: "-trend", name: "Trend", about: "Its recent loss, against its own usual loss" },
  { sort: "-records", name: "Records", about: "How many it has learned" },
  { sort: "-age", name: "Last record", about: "How long ago the last record that it learned happened" },
  { sort: "-warnings", name: "Warnings", about: "What needs a look" },
];

export class ModelsPage {
  element = byId("models");
  #refresh;
  #query = null;
  #shown = []; // names, in the order of the page; only the user changes that

  constructor(refresh) {
    this.#refresh = refresh;
    byId("search").oninput = ({ target }) => this.#change({ search: target.value || null });
    byId("sort-models").onclick = () => this.#change({ page: address().page });
    byId("previous").onclick = () => this.#change({ page: this.#query.page - 1 });
    byId("next").onclick = () => this.#change({ page: this.#query.page + 1 });
  }

  open() {
    const before = JSON.stringify(this.#query);
    this.#readAddress();
    byId("search").value = this.#query.search;
    byId("back").href = location.hash || "#view=models";
    if (JSON.stringify(this.#query) !== before) this.#shown = [];
    this.element.hidden = !this.#shown.length;
  }

  fetch = () => ask("dashboard/models", {}, { ...this.#query, shown: this.#shown });

  notice = ({ counts }) =>
    !counts.all && !this.#query.search && !this.#shown.length
      ? "No models yet. One appears here as soon as a worker has learned from its first records."
      : null;

  show({ rows, order, counts, matches, page, page_size: size }) {
    const isAsked = !this.#shown.length;
    const byName = new Map(rows.map((row) => [row.model, row]));
    this.#shown = keepOrder(this.#shown, order).slice(0, size);
    this.#query.page = page;
    const lines = this.#shown.map((name) => tableRow(name, byName.get(name)));
    (isAsked ? draw : drawUpdate)(byId("model-rows"), lines);
    draw(byId("filters"), this.#filters(counts));
    draw(
      byId("columns"),
      COLUMNS.map((column) => this.#heading(column)),
    );
    const first = (page - 1) * size;
    draw(
      byId("range"),
      matches
        ? `${whole(first + 1)}–${whole(first + order.length)} of ${whole(matches)}`
        : "No model matches.",
    );
    byId("previous").disabled = page === 1;
    byId("next").disabled = first + size >= matches;
    byId("sort-models").classList.toggle("absent", JSON.stringify(order) === JSON.stringify(this.#shown));
  }

  #readAddress() {
    const { search = "", flag, sort, page } = address();
    const isColumn = COLUMNS.some((column) => [column.sort, reversed(column.sort)].includes(sort));
    this.#query = {
      search,
      flag: Object.hasOwn(FLAGS, flag) ? flag : null,
      sort: isColumn ? sort : "-warnings",
      page: /^[1-9]\d{0,8}$/.test(page) ? Number(page) : 1,
    };
  }

  #change(fields) {
    remember({ view: "models", page: null, ...fields });
    byId("back").href = location.hash;
    this.#readAddress();
    this.#shown = [];
    this.#refresh();
  }

  #filters(counts) {
    return [[null, "All"], ...Object.entries(FLAGS)].map(([flag, name]) => {
      const amount = counts[flag ?? "all"] ?? 0;
      const attributes = { class: amount ? flag : null, "aria-pressed": flag === this.#query.flag };
      const onclick = () => this.#change({ flag });
      return html("button", { ...attributes, onclick }, html("b", {}, whole(amount)), html("span", {}, name));
    });
  }

  #heading({ sort, name, about }) {
    const now = this.#query.sort;
    const direction = now.startsWith("-") ? "descending" : "ascending";
    const onclick = () => this.#change({ sort: now === sort ? reversed(sort) : sort });
    const sorted = { "aria-sort": [sort, reversed(sort)].includes(now) ? direction : null };
    return html("th", sorted, html("button", { title: about, onclick }, name));
  }
}

const reversed = (sort) => (sort.startsWith("-") ? sort.slice(1) : `-${sort}`);

function tableRow(model, row) {
  const link = html("a", { class: "clip", href: linkTo({ model }), title: model }, model);
  const name = html("td", {}, link, clipped(row ? row.targets.join(", ") : "deleted", "", "small"));
  if (!row) return html("tr", { "data-key": model, class: "old" }, name, html("td", { colspan: 5 }));
  const { loss, trend, records, time, age, flags, notes, stale } = row;
  const bar =
    loss != null &&
    html("div", { class: "bar", style: { width: inPercent(Math.min(Math.abs(1 - loss), 1)) } });
  return html(
    "tr",
    { "data-key": model, class: stale ? "old" : null },
    name,
    html(
      "td",
      { class: flags.includes("worse") ? "bad" : null },
      loss == null ? "–" : comparison(loss),
      html("div", { class: "track" }, bar),
    ),
    html("td", { class: flags.includes("sudden") ? "bad" : null }, spellTrend(trend)),
    html("td", { title: whole(records) }, compact(records)),
    html("td", { title: time && dateAndTime(time) }, `${duration(age)} ago`),
    html("td", { class: "clip", title: notes.join("\n") }, chips(flags)),
  );
}

function spellTrend(ratio) {
  if (ratio == null) return "–";
  return Math.abs(ratio - 1) < 0.1 ? "steady" : `${ratio < 1 ? "↘" : "↗"} ${comparison(ratio)}`;
}
