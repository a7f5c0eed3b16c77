// The tabs that follow the scope. Each takes the place of its section's `.replaced` part, and has
// costOf(view) and show(view, scope). It builds anew only what has changed, to keep the focus.
"use strict";
/* global all, addButton, addFunctionTable, addHtml, addSvg, addTableNotes, describeMeasure,
   formatCounted, formatValue, FindingList, FlameView, Scope */
/* exported FOLLOWING_TABS */

const FINDINGS_SHOWN = 50;
const FUNCTIONS_SHOWN = 20;

class Tab {
  constructor(page, section) {
    Object.assign(this, { page, section, costs: page.facts.costs });
  }

  takeOver() {
    const part = this.section.querySelector(".replaced");
    part.replaceChildren();
    return part;
  }

  costOf(view) {
    const named = (name) => this.costs.find((cost) => cost.name === name);
    return named(view.cost) || named(this.page.facts.lead) || this.costs[0];
  }

  hasChanged(...key) {
    const before = this.key;
    this.key = JSON.stringify(key);
    return this.key !== before;
  }

  addCostLinks(parent) {
    const links = addHtml(parent, "div", { class: "costs" });
    this.costLinks = this.costs.map(({ name, title }) =>
      this.page.address.link(addHtml(links, "a", {}, title), { tab: this.section.id, cost: name }));
  }

  // The headline, and the command that gives the same figure, or why it would not.
  addHeading(parent, scope, measure, headline) {
    const { cost } = measure;
    this.costLinks.forEach((link, index) => {
      link.setAttribute("aria-current", this.costs[index] === cost);
    });
    const text = measure.values ? (!scope.isNarrowed && headline) || describeMeasure(measure)
      : `What is ${cost.name} in a range takes a verdict on that range, which the page lacks`;
    const isUncertain = measure.values && (cost.uncertain || measure.hasUncertainRows);
    const exact = `${measure.total} ${cost.unit === "count" ? "in all" : cost.unit}`;
    addHtml(parent, "h2", measure.values ? { title: exact } : {},
      text + (isUncertain ? " (uncertain)" : ""));
    const caveats = measure.values ? scope.caveatsOf(cost) : [];
    caveats.forEach((caveat) => addHtml(parent, "p", { class: "caveat" }, caveat));
    const line = addHtml(parent, "p", { class: "command faint" },
      !measure.values || caveats.length ? "From the trace: "
        : scope.filter ? "Without the filter: " : "The same as ");
    addHtml(line, "code", {}, this.page.commandFor(cost));
  }
}

// The timeline has the totals of a scope, and the summary has those and where to look.
class TimelineTab extends Tab {
  constructor(page, section) {
    super(page, section);
    this.figures = addHtml(section, "div", { class: "scoped" });
    section.prepend(this.figures);
  }

  addFigure(parent, scope, cost) {
    const measure = scope.measure(cost.name);
    const { total, count, sites, estimated, peakTime } = measure;
    const link = addHtml(parent, "a", { class: "card" });
    this.page.address.link(link, { tab: "flames", cost: cost.name });
    addHtml(link, "span", {}, cost.title);
    addHtml(link, "b", {}, (estimated ? "~" : "") + formatValue(cost.unit, total));
    const remark = cost.name === "peak" ? `at ${formatValue("nanoseconds", peakTime)}`
      : cost.name === "cpu" ? `in ${formatCounted(count, "sample")}`
        : `from ${formatCounted(sites, cost.isMemory ? "site" : "stack")}`;
    addHtml(link, "span", {}, remark + (measure.hasUncertainRows ? ", uncertain" : ""));
  }

  show(view, scope) {
    if (!this.hasChanged(scope.key, view.library)) return false;
    this.figures.replaceChildren();
    if (!scope.isNarrowed && this.hasOwnFigures) return true;
    if (this.hasOwnFigures) addHtml(this.figures, "h2", {}, scope.describe());
    const known = this.costs.filter(({ name }) => scope.measure(name).values);
    const unknown = this.costs.filter((cost) => !known.includes(cost)).map(({ name }) => name);
    const tiles = addHtml(this.figures, "div", { class: "figures" });
    known.forEach((cost) => this.addFigure(tiles, scope, cost));
    const caveats = new Set([...known.flatMap((cost) => scope.caveatsOf(cost)),
      unknown.length && `What is ${unknown.join(" or ")} is not known for a range.`,
      (scope.pid || scope.tid || scope.filter) && "The charts below are of everything."]);
    addHtml(this.figures, "p", { class: "caveat" }, [...caveats].filter(Boolean).join(" "));
    return true;
  }
}

class SummaryTab extends TimelineTab {
  constructor(page, section) {
    super(page, section);
    this.hasOwnFigures = true;
    this.parts = this.takeOver();
    // Estimates of counts are rounded by site, which only the ledger has done.
    const whole = new Scope(page, { range: "" });
    this.costs.filter(({ isMemory, unit }) => isMemory && unit === "count").forEach(({ name }) => {
      if (!page.facts.sampleInterval) return;
      section.querySelector(`.figures [href^="#/flames/${name}"] b`).textContent =
        `~${formatValue("count", whole.measure(name).total)}`;
    });
  }

  addLeads(scope, cost) {
    const measure = scope.measure(cost.name);
    if (!cost.isMemory) {
      addFunctionTable(this.parts, this.page, this.page.graphOf(measure), 5, false);
      return;
    }
    const list = new FindingList(scope, measure, cost.name === "peak" ? "p" : "");
    if (!list.items.length) return;
    addHtml(this.parts, "h3", {}, cost.name === "peak" ? "Live at the peak"
      : scope.isRanged ? "Allocated in the range, and live at its end" : "Where to look first");
    this.lists.push(list.addTo(this.parts, 3));
  }

  show(view, scope) {
    if (super.show(view, scope)) {
      const { lead } = this.page.facts;
      const names = new Set([lead, "leaked", scope.isRanged && "peak", "cpu",
        lead !== "wall" && "off-cpu"]);
      this.parts.replaceChildren();
      this.lists = [];
      names.forEach((name) => {
        const cost = this.costs.find((each) => each.name === name);
        if (cost) this.addLeads(scope, cost);
      });
      addTableNotes(this.parts, this.page, this.page.isFolded({ isMemory: false }));
    }
    this.lists.forEach((list) => list.show(view));
  }
}

class LeaksTab extends Tab {
  constructor(page, section) {
    super(page, section);
    this.hasChart = true;
    this.costs = this.costs.filter(({ name }) => ["leaked", "peak", "allocated"].includes(name));
    this.warnings = all(".warnings", section);
    const parts = this.takeOver();
    this.addCostLinks(parts);
    this.body = addHtml(parts, "div");
  }

  show(view, scope) {
    const cost = this.costOf(view);
    if (this.hasChanged(scope.key, cost.name)) {
      const measure = scope.measure(cost.name);
      this.body.replaceChildren();
      this.addHeading(this.body, scope, measure, cost.verdict);
      this.body.append(...this.warnings);
      this.list = new FindingList(scope, measure)
        .addTo(this.body, this.page.facts.rows || FINDINGS_SHOWN, { isComplete: true });
    }
    this.list.show(view);
  }
}

class FlamesTab extends Tab {
  constructor(page, section) {
    super(page, section);
    this.hasChart = true;
    const parts = this.takeOver();
    this.addCostLinks(parts);
    this.heading = addHtml(parts, "div");
    this.warnings = all("[data-choice]", section);
    parts.append(...this.warnings);
    this.card = addHtml(parts, "div", { class: "card padded" });
    const toolbar = addHtml(this.card, "div", { id: "flame-toolbar" });
    this.focusName = addHtml(this.card, "code", { id: "zoomed" });
    const canvas = addSvg(this.card, "svg", { id: "flame-canvas" });
    this.flames = new FlameView(canvas, addSvg(canvas, "g"), toolbar, {
      width: () => canvas.getBoundingClientRect().width,
      resize: (height) => canvas.setAttribute("height", height),
      change: (patch, gesture) => page.address.change(patch, gesture),
    });
    this.library = addButton(toolbar, "Library frames", () => {
      page.address.change({ library: this.graph.isFolded ? "shown" : "folded", zoom: "" });
    }, { id: "library" });
    this.flames.turn.after(this.library);
    this.table = addHtml(parts, "div");
  }

  show(view, scope) {
    const cost = this.costOf(view);
    const measure = scope.measure(cost.name);
    if (this.hasChanged(scope.key, cost.name, view.library)) {
      [this.heading, this.table].forEach((part) => part.replaceChildren());
      this.addHeading(this.heading, scope, measure, cost.headline);
      this.warnings.forEach((part) => { part.hidden = part.dataset.choice !== cost.name; });
      this.card.hidden = !measure.values;
      if (!measure.values) return;
      this.graph = this.page.graphOf(measure);
      this.library.setAttribute("aria-pressed", !this.graph.isFolded);
      this.links = addFunctionTable(this.table, this.page, this.graph,
        this.page.facts.rows || FUNCTIONS_SHOWN, true);
      addTableNotes(this.table, this.page, this.graph.isFolded);
    }
    if (!measure.values) return;
    this.links.forEach((link, id) => link.setAttribute("aria-current", view.function === `${id}`));
    this.flames.show(this.graph.stacks, view);
    const { focus } = this.flames;
    this.focusName.textContent = focus.parent ? focus.symbols[0].name : "";
  }
}

const FOLLOWING_TABS = { summary: SummaryTab, timeline: TimelineTab, leaks: LeaksTab,
  flames: FlamesTab };
