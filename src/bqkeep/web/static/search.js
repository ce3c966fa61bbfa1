// Search as you type.

import { fetchPage, pause } from "./fetching.js";

const TYPING_PAUSE_MS = 90;
const SUGGESTIONS = 8;

function searchAsYouType(form) {
  const input = form.elements.q;
  const popup = form.querySelector(".suggestions");
  // The search page has room for the results; any other shows them under the box.
  const onPage = document.getElementById("results");
  const list = onPage ?? popup.appendChild(Object.assign(document.createElement("ul"), { className: "results" }));
  let latest;

  const close = () => {
    latest?.abort();
    popup.hidden = true;
  };

  async function update() {
    latest?.abort();
    const { signal } = (latest = new AbortController());
    if (!onPage && !input.value.trim()) return close();
    const address = `/search?${new URLSearchParams(new FormData(form))}`;
    await pause(TYPING_PAUSE_MS);
    const page = await fetchPage(onPage ? address : `${address}&limit=${SUGGESTIONS}`, signal).catch(() => null);
    const results = page?.getElementById("results");
    if (signal.aborted) return;
    if (!results) return close();
    list.replaceChildren(...results.children);
    const count = list.querySelectorAll(".key").length;
    form.querySelector("[role=status]").textContent = count === 1 ? "1 result" : `${count} results`;
    popup.hidden = Boolean(onPage);
    if (onPage) history.replaceState(null, "", address);
  }

  function move(event) {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (event.key === "Escape" && (!popup.hidden || event.target !== input)) {
      event.preventDefault();
      input.focus();
      close();
    } else if (step && (onPage || !popup.hidden)) {
      event.preventDefault();
      const stops = [input, ...list.querySelectorAll("a")];
      stops[stops.indexOf(document.activeElement) + step]?.focus();
    }
  }

  input.addEventListener("input", update);
  input.addEventListener("keydown", move);
  list.addEventListener("keydown", move);
  list.addEventListener("click", close);
  for (const kind of ["focusin", "pointerdown"]) {
    document.addEventListener(kind, (event) => onPage || form.contains(event.target) || close());
  }
  document.addEventListener("keydown", (event) => {
    if (event.key === "/" && !event.ctrlKey && !event.metaKey && !event.target.matches("input, select")) {
      event.preventDefault();
      input.focus();
      input.select();
    }
  });
  form.querySelector("kbd").hidden = false;
}

const search = document.querySelector("form.search");
if (search) searchAsYouType(search);
