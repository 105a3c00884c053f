// The trees and the form. They show one version, which is held while the user explores a tree.

import { classPalette, numberPalette } from "./colours.js";
import { byId, draw, holdsSelection, isPointedAt, keepOrder } from "./elements.js";
import { duration } from "./numbers.js";
import { ask } from "./server.js";
import { TreePanel } from "./tree.js";
import { Trial } from "./trial.js";

export class Inside {
  #panels;
  #trial;
  #view = null;
  #shownAt = 0;
  #classes = [];
  #isPinned = false;
  #isAsked = false;

  constructor(refresh) {
    const pin = () => (this.#isPinned = true);
    this.#panels = [
      new TreePanel(byId("stream"), "stream", "None has been published yet.", pin),
      new TreePanel(byId("id3"), "id3", "None yet. Run treewire rebuild to grow one.", pin),
    ];
    this.#trial = new Trial((answer, isTyped) => {
      for (const panel of this.#panels) panel.mark(answer, isTyped && !this.#isPinned);
    });
    byId("follow").onclick = () => {
      this.follow();
      refresh();
    };
  }

  get versions() {
    return this.#view?.versions;
  }

  open() {
    [this.#view, this.#classes] = [null, []];
    this.follow();
    for (const part of [...this.#panels, this.#trial]) part.reset();
  }

  follow() {
    [this.#isPinned, this.#isAsked] = [false, true];
  }

  #isHeld() {
    const isInUse = (element) => isPointedAt(element) || holdsSelection(element);
    return !this.#isAsked && (this.#isPinned || [byId("stream"), byId("id3")].some(isInUse));
  }

  async fetch({ model, target, versions }) {
    const isCurrent = versions === this.versions && target === this.#view.target;
    return isCurrent || this.#isHeld() ? null : ask("dashboard/inside", { model, target });
  }

  show(model, view) {
    if (view && !this.#isHeld()) this.#draw(view);
    else this.#trial.explain();
    this.#isAsked = false;
    const isBehind = model.versions !== this.versions;
    if (!isBehind) this.#shownAt = Date.now();
    const age = duration((Date.now() - this.#shownAt) / 1000);
    draw(byId("hold"), isBehind && this.#isHeld() && `Held as it was ${age} ago, while you read.`);
    byId("follow").classList.toggle("absent", !(isBehind && this.#isPinned));
  }

  #draw(view) {
    if (view.target !== this.#view?.target) this.#classes = [];
    [this.#view, this.#shownAt] = [view, Date.now()];
    this.#classes = keepOrder(this.#classes, view.classes);
    const [nodes] = Object.values(view.trees);
    const palette = view.task === "regression" && nodes ? numberPalette(nodes) : classPalette(this.#classes);
    draw(byId("colours"), palette.legend);
    for (const panel of this.#panels) panel.show(view, palette.ofNode);
    this.#trial.show(view, palette.ofClass);
  }
}
