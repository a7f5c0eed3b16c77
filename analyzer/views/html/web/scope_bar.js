// The controls of the scope, above each tab that follows it.
"use strict";
/* global addButton, addChart, addHtml, seriesOf */
/* exported ScopeBar */

class ScopeBar {
  constructor(page, parent) {
    this.page = page;
    this.element = addHtml(parent, "div", { id: "scope", class: "card" });
    parent.prepend(this.element);
    const bar = addHtml(this.element, "div", { class: "bar" });
    const range = addHtml(bar, "div", { class: "range" });
    this.range = addHtml(range, "output");
    this.clear = addButton(range, "Clear", () => page.address.change({ range: "", lead: "" }),
      { "aria-label": "Clear the range" });
    this.hint = addHtml(range, "span", { class: "faint" },
      "Drag over a chart, or use Shift and the arrow keys");
    this.processes = this.addChooser(bar, "Process", (pid) => ({ pid, tid: "" }));
    this.threads = this.addChooser(bar, "Thread", (tid) => ({ tid }));
    this.filter = addHtml(bar, "input", {
      id: "filter", type: "search", placeholder: "Filter: function, type, file, module, process",
      "aria-label": "Filter every site",
    });
    this.filter.addEventListener("input", () => {
      page.address.change({ filter: this.filter.value }, "filter");
    });
    this.matches = addHtml(this.element, "output", { id: "matches" });
    this.strip = addHtml(this.element, "div");
  }

  addChooser(bar, label, patchOf) {
    const select = addHtml(bar, "select", { id: label.toLowerCase(), "aria-label": label });
    select.addEventListener("change", () => this.page.address.change(patchOf(select.value)));
    return select;
  }

  // `names` is by id. A choice of one is no choice, but one that the address made can be undone.
  fill(select, everything, names, chosen) {
    select.hidden = names.size < 2 && !chosen;
    if (chosen && !names.has(chosen)) names.set(chosen, "is not in this report");
    select.replaceChildren();
    addHtml(select, "option", { value: "" }, everything);
    [...names.keys()].sort((left, right) => left - right)
      .forEach((id) => addHtml(select, "option", { value: id }, `${id} ${names.get(id)}`));
    select.value = chosen || "";
  }

  // A pid has the name of its last image, and a thread its last name.
  listProcesses(chosen) {
    const { facts: { images, threads }, heap } = this.page;
    const used = new Set(threads.filter(Boolean).map(({ image }) => image));
    if (heap) heap.images.forEach((image) => used.add(image));
    const listed = images.filter(({ pid }, id) => pid && used.has(id));
    this.fill(this.processes, "All processes", new Map(listed.map(({ pid, name }) => [pid, name])),
      chosen);
  }

  listThreads(pid, chosen) {
    const { images, threads } = this.page.facts;
    const listed = threads.filter((thread) => thread && (!pid || images[thread.image].pid === pid));
    this.fill(this.threads, "All threads", new Map(listed.map(({ tid, name }) => [tid, name])),
      chosen);
  }

  // The filter's matches are totalled in the cost. Tabs without charts get one of it.
  show(scope, cost, hasChart) {
    const { grid, chooser } = this.page;
    if (this.listed !== `${scope.pid} ${scope.tid}`) {
      this.listed = `${scope.pid} ${scope.tid}`;
      this.listProcesses(scope.pid);
      this.listThreads(scope.pid, scope.tid);
    }
    this.range.textContent = scope.isRanged ? grid.describeRange(scope.range) : "Whole recording";
    this.clear.hidden = !scope.isRanged;
    this.hint.hidden = scope.isRanged;
    if (this.filter.value !== scope.filter) this.filter.value = scope.filter;
    this.matches.textContent = scope.describeMatches(cost);

    // A new range leaves the chart alone, which may have the focus.
    const key = JSON.stringify([hasChart && cost.name, scope.pid, scope.tid, scope.filter]);
    if (key === this.stripKey) return;
    this.stripKey = key;
    this.strip.replaceChildren();
    if (!hasChart) return;
    const series = seriesOf(scope, cost);
    chooser.attach(addChart(this.strip, grid, series), () => series.values);
  }
}
