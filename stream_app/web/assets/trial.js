// The form that sends a record down a model's trees, and what comes back.

import { bars, clipped, html, remark } from "./elements.js";
import { number, percent } from "./numbers.js";
import { ask, preferred } from "./server.js";

const CLASSES_SHOWN = 4;
const TARGETS_SHOWN = 8;

export class Trial {
  #card;
  #form;
  #panels;
  #views = {};
  #model = null;
  #fields = new Map();
  #asked = 0;

  constructor(card, panels) {
    this.#card = card;
    this.#panels = panels;
    this.#form = card.querySelector("form");
    this.#form.oninput = () => this.#explain(true);
    this.#form.onsubmit = (event) => event.preventDefault();
    card.querySelector("[name=example]").onclick = () => this.#fill((field) => field.example);
    card.querySelector("[name=clear]").onclick = () => this.#fill(() => "");
  }

  /** Adds fields for new features. It moves none, since someone may be typing. */
  show(views) {
    this.#views = views;
    const { model } = preferred(views);
    const isNew = model !== this.#model;
    if (isNew) {
      this.#model = model;
      this.#fields.clear();
      this.#form.replaceChildren();
    }
    for (const feature of Object.values(views).flatMap((view) => view.features)) {
      if (!this.#fields.has(feature.name)) this.#addField(feature, isNew ? feature.example : "");
    }
    this.#explain(false);
  }

  #addField({ name, example, suggestions }, value) {
    const list = `suggestions-${this.#fields.size}`;
    const input = html("input", { value, list: suggestions.length ? list : null, "aria-label": name });
    const options = suggestions.map((category) => html("option", { value: category }));
    const wide = { class: example.length > 12 ? "wide" : null };
    const suggested = html("datalist", { id: list }, options);
    this.#form.append(html("label", wide, clipped(name, "", "small"), input, suggested));
    this.#fields.set(name, { input, example });
  }

  #fill(valueOf) {
    for (const field of this.#fields.values()) field.input.value = valueOf(field);
    this.#explain(true);
  }

  async #explain(reveal) {
    const [asked, views] = [++this.#asked, this.#views];
    const record = Object.fromEntries([...this.#fields].map(([name, x]) => [name, x.input.value]));
    const explain = (learner) =>
      views[learner] && ask("models/-/explain", { model: this.#model, learner }, record);
    let parts;
    try {
      const [boosted, stream, id3] = await Promise.all(["boosted", "stream", "id3"].map(explain));
      if (asked !== this.#asked) return;
      this.#panels.stream.mark(stream, reveal);
      this.#panels.id3.mark(id3, reveal);
      const answer = preferred({ boosted, stream, id3 });
      const others = Object.entries({ stream, ID3: id3 }).filter(([, other]) => other && other !== answer);
      parts = drawAnswer(preferred(views), answer, others);
    } catch (error) {
      if (asked !== this.#asked) return;
      parts = [[remark(error.message)], []];
    }
    this.#card.querySelector(".answer").replaceChildren(...parts[0]);
    this.#card.querySelector(".contributions").replaceChildren(...parts[1]);
  }
}

function drawAnswer({ task, targets }, answer, others) {
  if (answer.prediction === null) return [[remark("This model has learned nothing yet.")], []];
  const of = (value, target) => (targets.length > 1 ? value?.[target] : value);
  const [spell, amount] = task === "regression" ? [number, number] : [String, percent];
  const known = targets.filter((target) => of(answer.prediction, target) != null);

  const predictions = known.slice(0, TARGETS_SHOWN).flatMap((target) => {
    const interval = of(answer.interval, target);
    const classes = Object.entries(of(answer.probabilities, target) ?? {});
    const likeliest = classes.sort((a, b) => b[1] - a[1]).slice(0, CLASSES_SHOWN);
    const notes = [
      interval && `90% between ${number(interval[0])} and ${number(interval[1])}`,
      ...others.map(([name, { prediction }]) => {
        const other = of(prediction, target);
        return other != null && typeof other !== "object" && `The ${name} tree says ${spell(other)}`;
      }),
    ];
    return [
      html("h3", {}, target),
      html("p", { class: "prediction" }, spell(of(answer.prediction, target))),
      ...notes.filter(Boolean).map(remark),
      ...(likeliest.length ? [bars(likeliest, percent)] : []),
    ];
  });
  const contributions = known.slice(0, TARGETS_SHOWN).flatMap((target) => {
    const parts = Object.entries(of(answer.contributions, target));
    const largest = parts.filter(([, part]) => part).sort((a, b) => Math.abs(b[1]) - Math.abs(a[1]));
    const heading = `Contributions to ${target}, from ${amount(of(answer.base, target))}`;
    const signed = (part) => `${part < 0 ? "−" : "+"}${amount(Math.abs(part))}`;
    return [html("h3", {}, heading), bars(largest, signed, { signed: true })];
  });
  const conditions = answer.conditions.map((condition) => html("li", {}, condition));
  return [[...predictions, html("ol", { "aria-label": "The record's path" }, conditions)], contributions];
}
