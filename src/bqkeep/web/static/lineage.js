// Opens each lineage graph on its own table, wherever in the drawing that is.
for (const frame of document.querySelectorAll(".graph-frame")) {
  const own = frame.querySelector(".own").getBoundingClientRect();
  const view = frame.getBoundingClientRect();
  frame.scrollBy(own.x + own.width / 2 - view.x - view.width / 2, own.y + own.height / 2 - view.y - view.height / 2);
}
