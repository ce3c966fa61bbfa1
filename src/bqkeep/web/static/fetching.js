// Scripts show parts of pages that the server rendered.

export const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

export async function fetchPage(address, signal) {
  const response = await fetch(address, { signal });
  return new DOMParser().parseFromString(await response.text(), "text/html");
}
