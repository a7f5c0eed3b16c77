// The findings of one cost of memory in the scope, the first to look at first.
"use strict";
/* global addButton, addHtml, addSparkline, formatCounted, formatValue, FindingDetails */
/* exported FindingList */

class FindingList {
  // Ids in the address start with the prefix, since a tab can have several lists.
  constructor(scope, measure, prefix = "") {
    Object.assign(this, { scope, measure, prefix, page: scope.page, shown: [] });
    const { facts: { findings }, heap } = this.page;
    const [values, counts, included] = [0, 1, 2].map(() => new Float64Array(findings.length));
    const mask = scope.maskOf(heap);
    for (let row = 0; row < mask.length; row++) {
      values[heap.findings[row]] += measure.values[row];
      counts[heap.findings[row]] += measure.counts[row];
      included[heap.findings[row]] += mask[row] >> 1;
    }
    // Without a range, leaks keep the order of their verdicts, and what a shutdown has freed.
    const isJudged = measure.cost.name === "leaked" && !scope.isRanged;
    this.items = findings.map((finding, id) => ({
      id, finding, value: values[id], count: counts[id],
      freed: (isJudged && included[id] && finding.freedAtShutdown) || 0,
    })).filter(({ value, count, freed }) => value || count || freed);
    if (!isJudged) this.items.sort((left, right) => right.value - left.value);
  }

  addRow(parent, item) {
    const { finding } = item;
    const { calls, grid, address, heap } = this.page;
    item.title = calls.placeOf(finding.call);
    // A verdict's figure is of the whole recording and all its processes.
    item.state = finding.alarming && this.scope.isNarrowed ? `${finding.state} overall`
      : finding.state;
    item.element = addHtml(parent, "details", { class: "site card" });
    const summary = addHtml(item.element, "summary");
    addHtml(summary, "span", { class: "faint" }, String(this.shown.push(item)));
    addHtml(summary, "b", {},
      (this.measure.estimated ? "~" : "") + formatValue("bytes", item.value + item.freed));
    addSparkline(addHtml(summary, "span", { class: "spark series-0" }), grid, item.levels);
    const title = addHtml(summary, "code");
    addHtml(title, "b", {}, item.title.name);
    title.append(` ${item.title.place} ${finding.callers || ""}`);
    const tags = addHtml(summary, "span", { class: "facts" });
    if (finding.state !== "unknown") {
      addHtml(tags, "span", { class: finding.alarming ? "tag growing" : "tag" },
        item.state || heap.fateOf(item.id));
    }
    if (item.freed) addHtml(tags, "span", { class: "tag" }, "freed at shutdown");
    if (finding.uncertain) addHtml(tags, "span", { class: "tag uncertain" }, "uncertain");
    summary.addEventListener("click", (event) => {
      event.preventDefault();
      const key = this.prefix + item.id;
      const others = this.open.filter((each) => each !== key && each !== "none");
      address.change({ open: [...others, ...item.element.open ? [] : [key]].join(".") || "none" });
    });
  }

  extend(count) {
    const { heap, facts } = this.page;
    const added = this.items.slice(this.shown.length, this.shown.length + count);
    const groups = new Int32Array(facts.findings.length).fill(-1);
    added.forEach(({ id }, group) => { groups[id] = group; });
    const mask = this.scope.maskOf(heap);
    const levels = heap.levels((row) => (mask[row] === 2 ? groups[heap.findings[row]] : -1),
      added.length);
    added.forEach((item, group) => this.addRow(this.rows, { ...item, levels: levels[group] }));
    const rest = this.items.slice(this.shown.length);
    if (!this.more) return;
    this.more.hidden = !rest.length;
    this.more.textContent = `And ${formatValue("bytes", rest.reduce((sum, { value }) =>
      sum + value, 0))} in ${formatCounted(rest.length, "more place")}`;
  }

  addTo(parent, count, { isComplete = false } = {}) {
    this.isComplete = isComplete;
    this.rows = addHtml(parent, "div");
    this.more = isComplete && addButton(parent, "", () => this.extend(count), { class: "more" });
    this.extend(count);
    const freed = this.items.reduce((sum, item) => sum + item.freed, 0);
    if (freed) {
      addHtml(parent, "p", { class: "faint note" }, `${formatValue("bytes", freed)} of this grew ` +
        "until a shutdown freed it, and so is not in the total of what leaked.");
    }
    return this;
  }

  // A complete list starts with its first finding open, and reaches to any other that is.
  show(view) {
    const first = this.isComplete && this.items.length ? [this.prefix + this.items[0].id] : [];
    this.open = view.open ? view.open.split(".") : first;
    const isOpen = ({ id }) => this.open.includes(this.prefix + id);
    const needed = this.isComplete ? this.items.map(isOpen).lastIndexOf(true) + 1 : 0;
    if (needed > this.shown.length) this.extend(needed - this.shown.length);
    this.shown.forEach((item) => {
      item.element.open = isOpen(item);
      if (!item.element.open || item.details) return;
      item.details = new FindingDetails(this.scope, this.measure, item);
      item.details.addTo(item.element);
    });
  }
}
