// How old the figures on the page are, and why.

import { byId, draw } from "./elements.js";
import { duration } from "./numbers.js";

const PATIENCE_MS = 4000;

let last = null; // the server's latest status, and when it came
let failsAt = Infinity;

export function noteQuestion() {
  failsAt = Math.min(failsAt, Date.now() + PATIENCE_MS);
}

export function noteFailure() {
  failsAt = 0;
  drawFreshness();
}

export function noteAnswer(status) {
  [last, failsAt] = [{ ...status, at: Date.now() }, Infinity];
  drawFreshness();
}

/** Ages start from the server's, so that this machine's clock may be wrong. */
function drawFreshness() {
  const age = last?.age == null ? null : duration(last.age + (Date.now() - last.at) / 1000);
  const cause = staleness();
  const stale = age ? `These figures are ${age} old. ${cause}` : cause;
  draw(byId("status"), cause ? stale : age ? `Updated ${age} ago` : last ? "Connected" : "Connecting");
  document.body.classList.toggle("stale", Boolean(cause));
}

function staleness() {
  if (Date.now() >= failsAt) return "The server does not answer.";
  if (last?.connected === false) return "Kafka is unreachable.";
  if (last?.paused) return "Learning is paused.";
  return last?.stale ? "No records are coming, or no worker runs." : null;
}

setInterval(drawFreshness, 1000);
