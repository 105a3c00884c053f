// The form that sends a record down a model's trees, and what comes back.

import { address, remember } from "./address.js";
import { bars, byId, clipped, draw, drawUpdate, html, keepOrder, remark } from "./elements.js";
import { number, percent, signed } from "./numbers.js";
import { ask } from "./server.js";
import { LEARNERS } from "./words.js";

const CLASSES_SHOWN = 4;

export class Trial {
  #form = byId("record");
  #onAnswer;
  #view = null;
  #colourOf;
  #names = []; // in the order of the page
  #record = new Map();
  #answer = null;
  #asked = 0;
  #isTyped = false; // whether the user waits for the next answer
  #needsAnswer = false;

  constructor(onAnswer) {
    this.#onAnswer = onAnswer;
    this.#form.oninput = ({ target }) => this.#change(this.#record.set(target.dataset.name, target.value));
    this.#form.onsubmit = (event) => event.preventDefault();
    byId("example").onclick = () => this.#change(this.#example());
    byId("clear").onclick = () => this.#change(new Map());
  }

  reset() {
    [this.#view, this.#names, this.#answer, this.#record] = [null, [], null, savedRecord()];
    this.#asked++;
    for (const id of ["record", "answer", "contributions"]) draw(byId(id));
  }

  /** Adds fields for new features. It moves none, since someone may be typing. */
  show(view, colourOf) {
    this.#isTyped ||= view.target !== this.#view?.target;
    [this.#view, this.#colourOf, this.#needsAnswer] = [view, colourOf, true];
    if (!this.#names.length && address().record == null) this.#record = this.#example();
    this.#names = keepOrder(
      this.#names,
      view.features.map(({ name }) => name),
    );
    this.#drawForm();
    this.explain();
  }

  /** Asks for the answer if it is missing, and otherwise draws one that had to wait. */
  async explain() {
    if (!this.#needsAnswer) return this.#answer && this.#drawAnswer(drawUpdate);
    const [asked, { model, versions, target }] = [++this.#asked, this.#view];
    this.#needsAnswer = false;
    const record = Object.fromEntries(this.#names.map((name) => [name, this.#record.get(name) ?? ""]));
    const answer = await ask("dashboard/answer", { model, versions, target }, record).catch((error) => ({
      error,
    }));
    if (asked !== this.#asked) return;
    [this.#answer, this.#needsAnswer] = [answer, Boolean(answer.error)];
    this.#drawForm();
    this.#drawAnswer(this.#isTyped ? draw : drawUpdate);
    this.#onAnswer(answer, this.#isTyped && address().record != null);
    this.#isTyped = false;
  }

  #example = () => new Map(this.#view.features.map(({ name, example }) => [name, example]));

  #change(record) {
    [this.#record, this.#isTyped, this.#needsAnswer] = [record, true, true];
    for (const input of this.#form.elements) {
      const text = record.get(input.dataset.name) ?? "";
      if (input.value !== text) input.value = text;
    }
    remember({ record: JSON.stringify(Object.fromEntries([...record].filter(([, text]) => text))) });
    this.explain();
  }

  #drawForm() {
    const features = new Map(this.#view.features.map((feature) => [feature.name, feature]));
    const notes = new Map(this.#answer?.notes);
    const fields = this.#names.map((name, place) => {
      const { suggestions = [], hint = "no longer read" } = features.get(name) ?? {};
      const [list, note] = [`suggestions-${place}`, `note-${place}`];
      const input = html("input", {
        "data-name": name,
        "aria-label": name,
        "aria-describedby": note,
        "aria-invalid": notes.has(name),
        value: this.#record.get(name),
        list: suggestions.length ? list : null,
      });
      const options = suggestions.map((value) => html("option", { value }));
      const below = html(
        "small",
        { id: note, class: "clip", title: notes.get(name) ?? hint },
        notes.get(name) ?? hint,
      );
      return html(
        "label",
        { "data-key": name },
        clipped(name),
        input,
        below,
        html("datalist", { id: list }, options),
      );
    });
    draw(this.#form, fields);
  }

  #drawAnswer(put) {
    const { error, learners: [main] = [] } = this.#answer;
    const problem = error?.message ?? (main.words == null && "This model has learned nothing yet.");
    put(byId("answer"), problem ? remark(problem) : prediction(this.#answer, this.#colourOf));
    put(byId("contributions"), !problem && contributions(this.#answer, this.#colourOf));
  }
}

function savedRecord() {
  try {
    return new Map(Object.entries(JSON.parse(address().record)).map(([name, text]) => [name, String(text)]));
  } catch {
    return new Map(); // the address has none, or was cut short
  }
}

function prediction(
  { target, learners: [main, ...others], interval, probabilities, other_targets, notes },
  colourOf,
) {
  const said = (name, words) => words != null && html("li", {}, clipped(name), html("b", {}, words));
  return [
    clipped(`${LEARNERS[main.learner]}: ${target}`, "", "h3"),
    html("p", { class: "prediction" }, main.words),
    notes.map(([, note]) => html("p", { class: "warning" }, note)),
    interval && remark(`9 in 10 such records lie between ${number(interval[0])} and ${number(interval[1])}.`),
    probabilities && bars(probabilities.slice(0, CLASSES_SHOWN), percent, colourOf),
    html(
      "ul",
      {},
      others.map(({ learner, words }) => said(LEARNERS[learner], words)),
      other_targets.map(([name, words]) => said(name, words)),
    ),
  ];
}

function contributions({ label, base, contributions }, colourOf) {
  const [down, up] = label == null ? ["var(--low)", "var(--high)"] : ["var(--faint)", colourOf(label)];
  const spell = label == null ? number : percent;
  const total = contributions.reduce((sum, [, part]) => sum + part, base);
  const line = (name, value) => html("p", { class: "sum" }, name, html("b", {}, spell(value)));
  return [
    clipped(
      label == null ? "What each feature adds" : `What each adds to the probability of “${label}”`,
      "",
      "h3",
    ),
    line("Starting point", base),
    bars(
      contributions,
      (part) => signed(part, spell),
      (_, part) => (part < 0 ? down : up),
    ),
    line("This record", total),
  ];
}
