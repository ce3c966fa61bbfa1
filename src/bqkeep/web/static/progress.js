// The progress of a run, and whether the server still answers.

import { fetchPage, pause } from "./fetching.js";

const PROGRESS_PAUSE_MS = 700;
const PATIENCE_MS = 10_000;

async function followProgress() {
  const [activity, history, contact] = ["activity", "history", "contact"].map((id) => document.getElementById(id));
  // A run from the command line, or of another server, shows only in the history.
  while (activity.querySelector(".busy") || history.querySelector(".badge.running")) {
    await pause(PROGRESS_PAUSE_MS);
    const page = await fetchPage(location.href, AbortSignal.timeout(PATIENCE_MS)).catch(() => null);
    if (page?.querySelector("form[action='/login']")) return location.reload();
    contact.hidden = Boolean(page?.getElementById("activity"));
    if (!contact.hidden) continue;
    const isOver = !page.querySelector(".busy, .badge.running");
    activity.replaceChildren(...page.getElementById("activity").children);
    // Replacing it would close whatever the reader has opened in it.
    if (isOver || !history.matches(":focus-within")) history.replaceChildren(...page.getElementById("history").children);
  }
}

followProgress();
