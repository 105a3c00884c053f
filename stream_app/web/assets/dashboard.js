// Shows the page that the address names, and asks the server what is new on it.

import { address, remember } from "./address.js";
import { byId, draw } from "./elements.js";
import { noteAnswer, noteFailure, noteQuestion } from "./freshness.js";
import { ModelPage } from "./model.js";
import { ModelsPage } from "./models.js";

const REFRESH_MS = 1000;
const UNUSABLE = 422; // the status for a damaged snapshot

const modelsPage = new ModelsPage(refresh);
const modelPage = new ModelPage(refresh);
let round = 0;
let timer;

const currentPage = () => (address().model == null ? modelsPage : modelPage);

async function refresh() {
  const mine = ++round;
  clearTimeout(timer);
  noteQuestion();
  const page = currentPage();
  const view = await page.fetch().catch((error) => ({ error }));
  if (mine !== round) return;
  if (!document.hidden) timer = setTimeout(refresh, REFRESH_MS);
  if (view.error?.status === UNUSABLE) {
    noteAnswer({});
    return showNotice(page, view.error.message);
  }
  if (view.error) return noteFailure();
  noteAnswer(view.status);
  // The bare address is settled once, so that a second model does not take the first one's page away.
  if (!location.hash && view.status.ready && view.counts.all) {
    remember(view.counts.all === 1 ? { model: view.rows[0].model } : { view: "models" });
    if (view.counts.all === 1) return navigate();
  }
  const notice = view.status.ready ? page.notice(view) : "Waiting for the snapshots topic.";
  showNotice(page, notice);
  if (!notice) page.show(view);
}

function showNotice(page, notice) {
  draw(byId("notice"), notice);
  byId("notice").hidden = !notice;
  page.element.hidden = Boolean(notice);
}

function navigate() {
  const page = currentPage();
  byId("notice").hidden = modelsPage.element.hidden = modelPage.element.hidden = true;
  byId("back").hidden = page === modelsPage;
  document.title = `${address().model ?? "Models"} · Treewire`;
  page.open();
  refresh();
}

onpopstate = navigate;
document.onvisibilitychange = refresh;
navigate();
