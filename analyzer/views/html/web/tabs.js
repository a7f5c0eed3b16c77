// The tabs that follow the scope. Each takes the place of its section's `.replaced` part, and has
// costOf(view) and show(view, scope). It builds anew only what has changed, to keep the focus.
"use strict";
/* global all, addButton, addFlameView, addFunctionTable, addHtml, addTableNotes, describeMeasure,
   formatCounted, formatValue, FindingList, Scope */
/* exported FOLLOWING_TABS */

const FINDINGS_SHOWN = 50;
const FUNCTIONS_SHOWN = 20;
const NEEDS = { growing: "a verdict on that range", lost: "a scan in that range" };

class Tab {
  constructor(page, section) {
    Object.assign(this, { page, section, costs: page.facts.costs, costLinks: [] });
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
      : `What is ${cost.name} in a range takes ${NEEDS[cost.name]}, which the page lacks`;
    const isUncertain = measure.values && (cost.uncertain || measure.hasUncertainRows);
    const exact = `${measure.total} ${cost.unit === "count" ? "in all" : cost.unit}`;
    addHtml(parent, "h2", measure.values ? { title: exact } : {},
      text + (isUncertain ? " (uncertain)" : ""));
    const caveats = measure.values ? scope.caveatsOf(cost) : [];
    caveats.forEach((caveat) => addHtml(parent, "p", { class: "caveat" }, caveat));
    if (!scope.hasCommand(cost)) return;
    const line = addHtml(parent, "p", { class: "command faint" },
      !measure.values || caveats.length ? "From the trace: "
        : scope.filter ? "Without the filter: " : "The same as ");
    const code = addHtml(line, "code");
    this.page.commandFor(cost).forEach((word, index) => {
      if (index) code.append(" ");
      addHtml(code, "span", {}, word);
    });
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
    const { total, count, sites, estimated, peakTime, endTime, ceiling } = measure;
    const link = addHtml(parent, "a", { class: "card" });
    this.page.address.link(link, { tab: "flames", cost: cost.name });
    addHtml(link, "span", {}, cost.title);
    addHtml(link, "b", {}, (ceiling ? "\u2265 " : estimated ? "~" : "") +
      formatValue(cost.unit, total));
    const remark = cost.name === "peak" ? `at ${formatValue("nanoseconds", peakTime)}`
      : endTime ? `still live at ${formatValue("nanoseconds", endTime)}`
        : cost.name === "cpu" ? `in ${formatCounted(count, "sample")}`
          : `from ${formatCounted(sites, cost.isMemory ? "site" : "stack")}`;
    addHtml(link, "span", {}, remark + (measure.hasUncertainRows ? ", uncertain" : ""));
  }

  // `said` has the caveats that stand above already.
  addFigures(scope, said = []) {
    const known = this.costs.filter(({ name }) => scope.measure(name).values);
    const unknown = this.costs.filter((cost) => !known.includes(cost)).map(({ name }) => name);
    const tiles = addHtml(this.figures, "div", { class: "figures" });
    known.forEach((cost) => this.addFigure(tiles, scope, cost));
    const caveats = new Set([...known.flatMap((cost) => scope.caveatsOf(cost)),
      unknown.length && `What is ${unknown.join(" or ")} is not known for a range.`,
      (scope.pid || scope.tid || scope.filter) && "The charts below are of everything."]);
    addHtml(this.figures, "p", { class: "caveat" },
      [...caveats].filter((caveat) => caveat && !said.includes(caveat)).join(" "));
  }

  show(view, scope) {
    if (!this.hasChanged(scope.key)) return;
    this.figures.replaceChildren();
    this.addFigures(scope);
  }
}

const isListOfFindings = ({ name }) => name === "leaked" || name === "peak";

class SummaryTab extends TimelineTab {
  constructor(page, section) {
    super(page, section);
    this.parts = this.takeOver();
    // Estimates of counts are rounded by site, which only the ledger has done.
    const whole = new Scope(page, { range: "" });
    this.costs.filter(({ isMemory, unit }) => isMemory && unit === "count").forEach(({ name }) => {
      if (!page.facts.sampleInterval) return;
      section.querySelector(`.figures [href^="#/flames/${name}"] b`).textContent =
        `~${formatValue("count", whole.measure(name).total)}`;
    });
  }

  // The cost of the chart that was dragged comes first, and then those that a chosen thread has for
  // itself. A peak far above the leaks is a spike.
  leadsOf(view, scope) {
    const { facts: { lead }, heap } = this.page;
    const hasSpike = heap && 2 * scope.measure("leaked").total <
      (scope.isNarrowed ? scope.measure("peak").total : heap.highest());
    const names = new Set([view.lead, ...scope.tid ? ["cpu", "off-cpu"] : [],
      hasSpike && scope.isRanged && lead === "leaked" && "peak",
      lead, "leaked", (hasSpike || scope.isRanged) && "peak", "cpu", lead !== "wall" && "off-cpu"]);
    return Array.from(names, (name) => this.costs.find((cost) => cost.name === name))
      .filter(Boolean).map(({ name }) => scope.measure(name)).filter(({ values }) => values);
  }

  // Returns the words for its largest part.
  addLeads(scope, measure) {
    const { cost, total, peakTime } = measure;
    if (!isListOfFindings(cost)) {
      addFunctionTable(this.parts, this.page, this.page.graphOf(measure), 5, false);
      const table = all(".functions", this.parts).pop();
      return total && all("tr:nth-child(2) :is(.name, .lines)", table)
        .map((part) => part.textContent).join(" ");
    }
    const list = new FindingList(scope, measure, cost.name === "peak" ? "p" : "");
    if (!list.items.length) return "";
    addHtml(this.parts, "h3", {}, cost.name === "peak"
      ? `Live at the peak of ${formatValue("bytes", total)}, at ` +
        formatValue("nanoseconds", peakTime)
      : scope.isRanged ? "Allocated in the range, and live at its end" : "Where to look first");
    this.lists.push(list.addTo(this.parts, 3));
    const largest = list.items.reduce((most, item) => (item.value > most.value ? item : most));
    const { name, place } = this.page.calls.placeOf(largest.finding.call);
    return `${name} ${place}`;
  }

  build(view, scope) {
    [this.figures, this.parts].forEach((part) => part.replaceChildren());
    this.lists = [];
    const leads = this.leadsOf(view, scope);
    const largest = leads.map((measure) => this.addLeads(scope, measure));
    addTableNotes(this.parts, this.page,
      leads.some(({ cost }) => !isListOfFindings(cost) && this.page.isFolded(cost)));
    if (!scope.isNarrowed) return;
    const first = Math.max(leads.findIndex(({ total }) => total), 0);
    this.addHeading(this.figures, scope, leads[first]);
    const line = addHtml(this.figures, "p", { id: "largest" }, scope.describe());
    if (largest[first]) {
      line.append(": the largest part is from ");
      addHtml(line, "code", {}, largest[first]);
    }
    this.figures.firstChild.after(line);
    this.addFigures(scope, scope.caveatsOf(leads[first].cost));
  }

  show(view, scope) {
    if (this.hasChanged(scope.key, view.library, view.lead)) this.build(view, scope);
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
    this.flames = addFlameView(this.card, (patch, gesture) => page.address.change(patch, gesture));
    this.focusName = addHtml(this.card, "code", { id: "zoomed" });
    this.card.firstChild.after(this.focusName);
    this.library = addButton(this.card, "Library frames", () => {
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
