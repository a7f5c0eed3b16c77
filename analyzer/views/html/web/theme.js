// The switch between light and dark.
"use strict";

// A browser refuses storage to a sandboxed page, which then merely forgets its theme.
function withStorage(action) {
  try {
    return action(localStorage);
  } catch (error) {
    return null;
  }
}

function switchTheme() {
  const { dataset } = document.documentElement;
  const systemTheme = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  dataset.theme = (dataset.theme || systemTheme) === "dark" ? "light" : "dark";
  withStorage((storage) => storage.setItem("reel-theme", dataset.theme));
}

document.documentElement.dataset.theme =
  withStorage((storage) => storage.getItem("reel-theme")) || "";
document.addEventListener("DOMContentLoaded", () => {
  document.getElementById("theme").addEventListener("click", switchTheme);
});
