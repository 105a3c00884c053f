// Asks the server what is new, and redraws what has changed.

import { clipped, html, remark } from "./elements.js";
import { compact, measures } from "./numbers.js";
import { drawOverview } from "./overview.js";
import { ask, preferred } from "./server.js";
import { TreePanel } from "./tree.js";
import { Trial } from "./trial.js";

const REFRESH_MS = 1000;
const MODELS_LISTED = 100;

const byId = (id) => document.getElementById(id);
const panels = {
  stream: new TreePanel(byId("stream"), "stream", "Stream tree", "none published yet"),
  id3: new TreePanel(byId("id3"), "id3", "ID3 tree", "none yet: run treewire rebuild"),
};
const trial = new Trial(byId("trial"), panels);
let views = {};
let listing = "";
let round = 0;
let timer;

async function refresh() {
  const mine = ++round;
  clearTimeout(timer);
  try {
    const state = document.hidden && listing ? null : await fetchState();
    if (mine === round && state) draw(state);
  } catch (error) {
    console.warn(error);
    if (mine === round) showStatus("No answer from the server", false);
  }
  if (mine === round) timer = setTimeout(refresh, REFRESH_MS);
}

async function fetchState() {
  const [status, models] = await Promise.all([
    ask("healthz"),
    ask("models", { search: byId("search").value, limit: MODELS_LISTED }),
  ]);
  const chosen = new URLSearchParams(location.hash.slice(1)).get("model");
  const name = chosen ?? (preferred(views) ?? models[0])?.model;
  const isIt = ({ model }) => model === name;
  const search = { search: name, limit: MODELS_LISTED };
  const found = name != null && (models.find(isIt) ?? (await ask("models", search)).find(isIt));
  const trees = Object.entries(found?.trees ?? {}).map(async ([learner, { version }]) => {
    const shown = views[learner];
    const isCurrent = shown?.model === name && shown.version === version;
    return [learner, isCurrent ? shown : await ask("dashboard/tree", { model: name, learner })];
  });
  return { status, models, name, fresh: Object.fromEntries(await Promise.all(trees)) };
}

function draw({ status, models, name, fresh }) {
  showStatus(status.connected ? "Live" : "Kafka is unreachable", status.connected);
  drawList(models, name);
  const exists = Boolean(preferred(fresh));
  const changed = Object.keys({ ...views, ...fresh }).some((learner) => fresh[learner] !== views[learner]);
  views = fresh;
  byId("model").hidden = !exists;
  byId("notice").hidden = exists;
  byId("notice").textContent = notice(status, name);
  document.title = exists ? `${name} · Treewire` : "Treewire";
  if (!exists || !changed) return;
  drawOverview(views);
  for (const [learner, panel] of Object.entries(panels)) panel.show(views[learner]);
  trial.show(views);
}

function notice(status, name) {
  if (!status.ready) return "Waiting for the snapshots topic.";
  if (name != null) return `There is no model “${name}”.`;
  return "No models yet. One appears here as soon as a worker has learned from its first records.";
}

function drawList(models, chosen) {
  // Redrawing what has not changed would take the keyboard's focus away.
  if (listing === (listing = JSON.stringify([models, chosen]))) return;
  const links = models.map(({ model, score, trees }) => {
    const [lead] = measures(score);
    const facts = [`${compact(preferred(trees).records)} records`];
    if (lead) facts.push(`${lead.name} ${lead.spell(score[lead.field])}`);
    const link = { href: `#${new URLSearchParams({ model })}`, "aria-current": model === chosen || null };
    return html("a", link, clipped(model, "", "b"), html("small", {}, facts.join(" · ")));
  });
  if (links.length === MODELS_LISTED) links.push(remark("Search to see others."));
  byId("models").replaceChildren(...links);
}

function showStatus(text, isLive) {
  if (byId("status").textContent !== text) byId("status").textContent = text;
  byId("status").classList.toggle("live", isLive);
}

byId("search").oninput = onhashchange = document.onvisibilitychange = refresh;
onresize = () => byId("model").hidden || drawOverview(views);
refresh();
