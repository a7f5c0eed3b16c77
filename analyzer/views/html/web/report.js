// Makes a report live: it shows the view that the address names. Until the data is unpacked, and
// without scripts, the page is all of its sections as `reel report` wrote them.
"use strict";
/* global all, addHtml, Address, Calls, FOLLOWING_TABS, Grid, HeapLedger, PageData, RangeChooser,
   Scope, ScopeBar, seriesOf, TimeLedger */

class Page {
  constructor(data) {
    const facts = this.facts = data.facts;
    const grid = this.grid = new Grid(facts);
    const main = document.querySelector("main");
    this.calls = new Calls(data);
    this.heap = facts.findings && new HeapLedger(data, grid);
    this.time = new TimeLedger(data, grid);
    this.address = new Address((view) => this.show(view));
    this.chooser = new RangeChooser(grid, facts.costs.length && ((text, plot, gesture) => {
      this.address.change({ range: text, lead: text && plot.dataset.cost }, gesture);
    }));
    all(".plot").forEach((plot) => this.chooser.attach(plot, () => {
      const cost = facts.costs.find(({ name }) => name === plot.dataset.cost);
      return cost ? seriesOf(new Scope(this, { range: "" }), cost).values : [];
    }));
    this.bar = new ScopeBar(this, main);
    this.unfollowed = addHtml(main, "p", { class: "caveat", id: "unfollowed" });
    main.prepend(this.unfollowed);
    this.sections = all("main > section");
    this.tabs = new Map();
    this.tabLinks = all("nav a");
  }

  // Libraries' frames are folded by default for memory, but their time is often the answer.
  isFolded(cost) {
    const { library } = this.address.view;
    return library ? library === "folded" : cost.isMemory;
  }

  graphOf(measure) {
    const isFolded = this.isFolded(measure.cost);
    return { measure, isFolded, stacks: this.calls.stacksOf(measure, isFolded) };
  }

  commandFor(cost) {
    const lines = this.calls.hasInlined ? ["--symbols", "lines"] : [];
    const isOfFindings = cost.name === "leaked" && this.address.view.tab !== "flames";
    const words = isOfFindings ? ["leaks"] : ["top", "--of", cost.name, ...lines];
    return this.scope.commandOf(words, cost);
  }

  // A tab is set up when it is first shown. A census has no costs, and so nothing to follow.
  tabOf(section) {
    const Kind = this.facts.costs.length && FOLLOWING_TABS[section.id];
    if (Kind && !this.tabs.has(section)) this.tabs.set(section, new Kind(this, section));
    return this.tabs.get(section);
  }

  show(view) {
    const shown = this.sections.find(({ id }) => id === view.tab) || this.sections[0];
    const focused = this.sections.find((section) => section.contains(document.activeElement));
    this.sections.forEach((section, index) => {
      section.hidden = section !== shown;
      this.tabLinks[index].setAttribute("aria-current", section === shown);
    });
    if (focused && focused !== shown) this.tabLinks[this.sections.indexOf(shown)].focus();
    if (!this.scope || this.scope.key !== Scope.keyOf(view)) this.scope = new Scope(this, view);
    const { scope } = this;
    const tab = this.tabOf(shown);
    this.chooser.show(scope.range);
    this.bar.element.hidden = !tab;
    this.unfollowed.textContent = !tab && scope.isNarrowed
      ? `This tab is of the whole report, not only of ${scope.describe()}.` : "";
    shown.classList.toggle("narrowed", Boolean(tab) && scope.isNarrowed);
    if (!tab) return;
    this.bar.show(scope, tab.costOf(view), tab.hasChart);
    tab.show(view, scope);
  }
}

document.addEventListener("DOMContentLoaded", async () => {
  const page = new Page(await PageData.unpack(document.getElementById("page-data").textContent));
  document.documentElement.classList.add("live");
  page.address.load();
});
