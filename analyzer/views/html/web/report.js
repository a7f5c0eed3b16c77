// Adds tabs, readouts and flame graphs to a report. Without it, the page shows all its sections.
"use strict";
/* global FlameFrames, FlameTree, FlameView */

const all = (selector, parent = document) => Array.from(parent.querySelectorAll(selector));

// Set up when first shown, since a large trace's frames take a moment to read.
let flames = null;

function createFlames() {
  const canvas = document.getElementById("flame-canvas");
  const frames = new FlameFrames(document.getElementById("flame-data").textContent);
  const view = new FlameView(canvas.firstElementChild, document.getElementById("flame-toolbar"), {
    width: () => canvas.getBoundingClientRect().width,
    resize: (height) => canvas.setAttribute("height", height),
  });
  all("#flames button.name").forEach((button) => button.addEventListener("click", () => {
    view.search(button.textContent);
    document.getElementById("flames").scrollIntoView();
  }));
  return { frames, view, shown: -1 };
}

function showFlame(cost) {
  const choices = all("#costs a");
  const index = Math.max(0, choices.findIndex((choice) => choice.dataset.choice === cost));
  choices.forEach((choice, other) => choice.setAttribute("aria-current", other === index));
  all("[data-cost]").forEach((part) => {
    part.hidden = part.dataset.cost !== choices[index].dataset.choice;
  });
  flames = flames || createFlames();
  if (flames.shown === index) {
    flames.view.draw();
    return;
  }
  flames.shown = index;
  flames.view.show(new FlameTree(flames.frames, flames.frames.measures[index]));
}

// The address ends in #/TAB or #/flames/COST, so a link can point at either.
function showTab() {
  const [, name, cost] = location.hash.split("/");
  const sections = all("main > section");
  const shown = sections.find((section) => section.id === name) || sections[0];
  sections.forEach((section) => { section.hidden = section !== shown; });
  all("nav a").forEach((tab) => tab.setAttribute("aria-current", tab.hash === `#/${shown.id}`));
  if (shown.id === "flames") showFlame(cost);
}

// Pointing at one chart reads out the same moment in all of its group.
function followPointer(charts) {
  const times = charts.dataset.times.split("|");
  const step = Number(charts.dataset.stepShare);
  const readouts = all("[data-values]", charts).map((element) => ({
    element, values: element.dataset.values.split("|"), resting: element.textContent,
  }));
  const point = (share) => {
    const index = Math.min(Math.floor(share / step), times.length - 1);
    charts.classList.add("pointed");
    charts.style.setProperty("--pointer", `${100 * share}%`);
    readouts.forEach(({ element, values }) => {
      element.textContent = `${values[index]} at ${times[index]}`;
    });
  };
  all(".plot", charts).forEach((plot) => {
    plot.addEventListener("mousemove", (event) => {
      const box = plot.getBoundingClientRect();
      point(Math.max(0, (event.clientX - box.left) / box.width));
    });
    plot.addEventListener("mouseleave", () => {
      charts.classList.remove("pointed");
      readouts.forEach(({ element, resting }) => { element.textContent = resting; });
    });
  });
}

function filterSites(input) {
  const sites = all("#leaks .site");
  input.addEventListener("input", () => {
    const query = input.value.toLowerCase();
    sites.forEach((site) => { site.hidden = !site.textContent.toLowerCase().includes(query); });
    const matching = sites.filter((site) => !site.hidden).length;
    input.previousElementSibling.textContent = query ? `${matching} of ${sites.length} listed` : "";
  });
}

function switchTheme() {
  const { dataset } = document.documentElement;
  const systemTheme = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  dataset.theme = (dataset.theme || systemTheme) === "dark" ? "light" : "dark";
}

document.documentElement.classList.add("live");
all("nav a").forEach((tab) => { tab.hash = `#/${tab.hash.slice(1)}`; });
all(".charts").forEach(followPointer);
all("#site-filter").forEach(filterSites);
document.getElementById("theme").addEventListener("click", switchTheme);
window.addEventListener("hashchange", showTab);
showTab();
