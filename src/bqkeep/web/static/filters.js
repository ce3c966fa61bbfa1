// After Back, a browser shows the earlier list under the controls as they were left. Put them back too.

addEventListener("pageshow", (event) => {
  if (event.persisted) for (const form of document.querySelectorAll("form.filters")) form.reset();
});
