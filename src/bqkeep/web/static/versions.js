// Fills in a table's versions, waits for the copies that are slow, and copies commands.

import { fetchPage, pause } from "./fetching.js";

const VERSIONS_IN_CARD = 5;
// Seconds for which the server holds each request. A slow copy takes several.
const WAIT = 1;

async function fetchPart(address, selector, more = {}) {
  const url = new URL(address, location.href);
  for (const [name, value] of Object.entries({ wait: WAIT, ...more })) url.searchParams.set(name, value);
  const part = (await fetchPage(url)).querySelector(selector);
  if (!part) throw new Error("The answer is a failure, or the sign-in page.");
  return part;
}

function offerLink(remark, address) {
  const link = Object.assign(document.createElement("a"), { href: address, textContent: "See why" });
  remark.replaceChildren("The versions could not be loaded. ", link);
}

async function loadCopy(copy, address) {
  let fresh = await fetchPart(address, ".copy");
  while (fresh.querySelector(".again")) fresh = await fetchPart(address, ".copy");
  copy.replaceWith(fresh);
  return fresh;
}

function awaitSlowCopies() {
  for (const link of document.querySelectorAll(".copy .again")) {
    const remark = link.parentElement;
    remark.replaceChildren("This copy is slow to answer. Still reading it…");
    loadCopy(remark.closest(".copy"), link.href).catch(() => offerLink(remark, link.href));
  }
}

async function fillCard(card) {
  const [address, remark] = [card.dataset.versions, card.querySelector(".remark")];
  remark.replaceChildren("Reading its versions…");
  try {
    const versions = await fetchPart(address, "#versions", { limit: VERSIONS_IN_CARD });
    card.querySelector(".copies").replaceWith(versions);
    awaitSlowCopies();
  } catch {
    offerLink(remark, address);
  }
}

async function turnPage(link) {
  try {
    const copy = await loadCopy(link.closest(".copy"), link.href);
    (copy.querySelector(`.pager [rel=${link.rel}]`) ?? copy.querySelector(".pager a"))?.focus();
  } catch {
    location.assign(link.href);
  }
}

async function copyCommand(button) {
  const [text, status] = [button.previousElementSibling, button.nextElementSibling];
  try {
    await navigator.clipboard.writeText(text.textContent);
    button.textContent = status.textContent = "Copied";
  } catch {
    // Browsers give the clipboard only to HTTPS and localhost.
    getSelection().selectAllChildren(text);
    button.textContent = status.textContent = "Press Ctrl+C";
  }
  await pause(3000);
  [button.textContent, status.textContent] = ["Copy", ""];
}

document.addEventListener("click", (event) => {
  const [button, link] = [event.target.closest(".command button"), event.target.closest(".copy .pager a")];
  if (button) copyCommand(button);
  if (link && !(event.ctrlKey || event.metaKey || event.shiftKey)) {
    event.preventDefault();
    turnPage(link);
  }
});

document.documentElement.classList.add("can-copy");
const card = document.querySelector("[data-versions]");
if (card) fillCard(card);
else awaitSlowCopies();
