// Makes the page of merged recordings live: one tab at a time, and a flame graph for each cost.
"use strict";
/* global all, addFlameView, addHtml, parseSafely, readStacks */

class FleetFlames {
  constructor(section) {
    this.parts = all("[data-cost]", section);
    const bar = addHtml(section, "div", { class: "costs" });
    section.prepend(bar);
    this.links = this.parts.map(({ dataset }) =>
      addHtml(bar, "a", { href: `#/flames/${dataset.cost}` }, dataset.title));
    this.card = addHtml(section, "div", { class: "card padded" });
    this.view = addFlameView(this.card,
      (patch) => this.view.show(this.stacks, { ...this.view.view, ...patch }));
  }

  show(cost) {
    const shown = this.parts.find(({ dataset }) => dataset.cost === cost) ||
      this.parts.find(({ dataset }) => "leads" in dataset);
    this.parts.forEach((part, index) => {
      part.hidden = part !== shown;
      this.links[index].setAttribute("aria-current", part === shown);
    });
    const data = shown.querySelector("script");
    data.after(this.card);
    this.stacks = readStacks(parseSafely(data.textContent));
    this.view.show(this.stacks, {});
  }
}

document.addEventListener("DOMContentLoaded", () => {
  const links = all("nav a");
  const flames = new FleetFlames(document.getElementById("flames"));
  // An address that names no element keeps the browser from scrolling the header away.
  links.forEach((link) => { link.hash = `/${link.hash.slice(1)}`; });
  const show = () => {
    const [, tab, cost] = location.hash.split("/");
    const current = links.find(({ hash }) => hash === `#/${tab}`) ||
      links.find(({ dataset }) => "leads" in dataset) || links[0];
    links.forEach((link) => {
      link.setAttribute("aria-current", link === current);
      document.getElementById(link.hash.slice(2)).hidden = link !== current;
    });
    if (current.hash === "#/flames") flames.show(cost);
  };
  document.documentElement.classList.add("live");
  window.addEventListener("hashchange", show);
  show();
});
