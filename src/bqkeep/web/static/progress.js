// The progress of a run.

import { fetchPage, pause } from "./fetching.js";

const PROGRESS_PAUSE_MS = 700;

async function followProgress(activity) {
  const history = document.getElementById("history");
  while (activity.querySelector(".busy")) {
    await pause(PROGRESS_PAUSE_MS);
    const page = await fetchPage(location.href).catch(() => null);
    if (!page?.getElementById("activity")) continue;
    activity.replaceChildren(...page.getElementById("activity").children);
    // Replacing it would close whatever the reader has opened in it.
    if (!history.matches(":focus-within") || !activity.querySelector(".busy")) {
      history.replaceChildren(...page.getElementById("history").children);
    }
  }
}

followProgress(document.getElementById("activity"));
