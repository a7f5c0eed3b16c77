// The part of the recording that the view is about: a range, a process, a thread and a filter. It
// measures each cost for that part, and says how `reel` would, or why it would differ.
"use strict";
/* global formatCounted, formatShare, formatValue, matcherOf */
/* exported Scope, describeMeasure */

const quoted = (word) =>
  (/^[\w%+,./:=@-]+$/.test(word) ? word : `'${word.replace(/'/g, "'\\''")}'`);

const VERBS = {
  leaked: "was allocated and not freed",
  allocated: "was allocated",
  allocations: "allocated",
  temporary: "freed before the thread's next allocation",
  growing: "is in places that grow",
  lost: "is lost",
};

// The headline of a measure that `reel report` has not worded itself.
function describeMeasure(measure) {
  const { cost, total, count, estimated, peakTime, endTime, ceiling, noun } = measure;
  const value = formatValue(cost.unit, total);
  if (cost.name === "cpu") {
    const unit = cost.unit === "count" ? cost.unitName : "of CPU time";
    return `${value} ${unit} in ${formatCounted(count, "sample")}`;
  }
  if (!cost.isMemory) {
    return `${value} ${cost.name === "wall" ? "of wall time" : "off the CPU"}: ` +
      measure.ledger.describeActivities(measure);
  }
  const verb = endTime ? `was still live at ${formatValue("nanoseconds", endTime)}`
    : VERBS[cost.name] || `was live at the peak, at ${formatValue("nanoseconds", peakTime)}`;
  const size = cost.unit === "bytes" ? `${value} in ` : "";
  const qualifier = ceiling ? "At least " : estimated ? "About " : "";
  return `${qualifier}${size}${formatCounted(count, noun)} ${verb}`;
}

class Scope {
  static keyOf({ range, pid, tid, filter }) {
    return JSON.stringify([range, pid, tid, filter]);
  }

  constructor(page, view) {
    Object.assign(this, { page, key: Scope.keyOf(view), filter: view.filter });
    this.range = page.grid.parseRange(view.range);
    this.pid = Number(view.pid) || 0;
    this.tid = Number(view.tid) || 0;
    this.isRanged = !page.grid.isWhole(this.range);
    this.isNarrowed = Boolean(this.isRanged || this.pid || this.tid || this.filter);
    this.masks = new Map();
    this.measures = new Map();
  }

  describe() {
    const { isRanged, pid, tid, filter } = this;
    return [isRanged && this.page.grid.describeRange(this.range), pid && `pid ${pid}`,
      tid && `thread ${tid}`, filter && `filter "${filter}"`].filter(Boolean).join(", ");
  }

  ledgerOf(cost) {
    return cost.isMemory ? this.page.heap : this.page.time;
  }

  pidFor(ledger) {
    return ledger === this.page.heap && this.page.facts.isOfKernel ? 0 : this.pid;
  }

  // By row: 1 if it is of the chosen process and thread, and 2 if it passes the filter too.
  maskOf(ledger) {
    if (this.masks.has(ledger)) return this.masks.get(ledger);
    const mask = new Uint8Array(ledger.calls.length).fill(2);
    const pid = this.pidFor(ledger);
    const tid = ledger === this.page.time ? this.tid : 0;
    const passes = this.filter ? this.filterOf(ledger) : () => true;
    for (let row = 0; (pid || tid || this.filter) && row < mask.length; row++) {
      const isChosen = (!pid || ledger.imageOf(row).pid === pid) &&
        (!tid || ledger.threadOf(row).tid === tid);
      mask[row] = isChosen ? 1 + Boolean(passes(row)) : 0;
    }
    this.masks.set(ledger, mask);
    return mask;
  }

  filterOf(ledger) {
    const matches = matcherOf(this.filter) || (() => false);
    const images = new Set(this.page.facts.images.filter(({ pid, name, command }) =>
      pid && (String(pid) === this.filter || matches(name) || matches(command))));
    const hasName = ledger.searchOwnNames(matches);
    const inCalls = this.inCalls = this.inCalls || this.page.calls.search(matches);
    return (row) => inCalls[ledger.calls[row]] || images.has(ledger.imageOf(row)) || hasName(row);
  }

  includer(ledger) {
    const mask = this.maskOf(ledger);
    return (row) => mask[row] === 2;
  }

  // Its `values` and `counts` are by row, and are missing if the page cannot tell.
  measure(name) {
    if (this.measures.has(name)) return this.measures.get(name);
    const { facts, grid } = this.page;
    const cost = facts.costs.find((each) => each.name === name);
    const ledger = this.ledgerOf(cost);
    const includes = (this.filter || this.pidFor(ledger)) && this.includer(ledger);
    const measure = { cost, ledger, noun: facts.noun, total: 0, count: 0, sites: 0, unfiltered: 0,
      estimated: cost.isMemory && facts.sampleInterval > 0,
      ...ledger.measure(cost, this.range, includes) };
    if (name === "leaked") {
      measure.endTime = this.range.to < grid.buckets ? grid.timeOf(this.range.to) : facts.to;
    }
    if (measure.values) this.narrow(measure);
    this.measures.set(name, measure);
    return measure;
  }

  narrow(measure) {
    const { values, counts, ledger: { uncertain } } = measure;
    const mask = this.maskOf(measure.ledger);
    let [total, count, sites, unfiltered, doubts] = [0, 0, 0, 0, 0];
    for (let row = 0; row < values.length; row++) {
      if (mask[row]) unfiltered += values[row];
      if (mask[row] < 2) values[row] = counts[row] = 0;
      if (!values[row] && !counts[row]) continue;
      total += values[row];
      count += counts[row];
      sites++;
      if (uncertain) doubts += uncertain[row];
    }
    Object.assign(measure, { total, count, sites, unfiltered, hasUncertainRows: doubts > 0 });
  }

  // Where the cost has no match, it tells of another that has.
  describeMatches(cost) {
    if (!this.filter) return "";
    if (!matcherOf(this.filter)) return "Not a regular expression";
    const others = this.page.facts.costs.filter(({ name }) =>
      ["allocated", "cpu", "off-cpu"].includes(name)).reverse();
    const found = [cost, ...others].find(({ name }) => this.measure(name).sites);
    if (!found) return "No match";
    const { total, sites, unfiltered } = this.measure(found.name);
    const isAbsent = found !== cost && this.measure(cost.name).values;
    return `${formatCounted(sites, found.isMemory ? "site" : "stack")}: ` +
      `${formatValue(found.unit, total)}, ${formatShare(total, unfiltered)} of ` +
      (found.name === "peak" ? "what was live then" : found.name) +
      (isAbsent ? `; none of ${cost.name}` : "");
  }

  // Why `reel` gives other figures for the same options.
  caveatsOf({ name, isMemory }) {
    const { heap, facts } = this.page;
    const pid = isMemory && this.pidFor(heap);
    const { ceiling } = this.measure(name);
    return [
      isMemory && this.tid && "Memory is not told apart by thread, so this is of all threads.",
      isMemory && this.pid && !pid && "The page has the kernel's memory only for all processes.",
      ceiling && "The peak is a lower bound: between the moments that the page knows, it may " +
        `have reached ${formatValue("bytes", ceiling)}.`,
      pid && name === "growing" && "Growth was judged over all processes.",
      name === "leaked" && this.isRanged && facts.hasScan && heap.hasLeaksBeyondCells() &&
        "A range includes the lost blocks that hang from suppressed ones.",
    ].filter(Boolean);
  }

  // `reel` refuses an unknown process, and tells what is lost only where there is a scan.
  hasCommand({ name }) {
    const { facts, grid } = this.page;
    const [from, to] = [this.range.from, this.range.to].map((line) => grid.timeOf(line));
    if (this.pid && !facts.images.some(({ pid }) => pid === this.pid)) return false;
    return name !== "lost" || facts.scans.some(({ pid, time }) =>
      (!this.pid || pid === this.pid) && time >= from && time <= to);
  }

  // Its words, each quoted for a shell.
  commandOf(words, cost) {
    const chosen = [["--pid", this.pid], ["--tid", cost.isMemory ? 0 : this.tid]]
      .filter(([, id]) => id);
    const options = [...this.page.grid.optionsOf(this.range), ...chosen,
      ...cost.options.filter(([name]) => !chosen.some((option) => option[0] === name))];
    return ["reel", words[0], this.page.facts.trace, ...words.slice(1), ...options.flat()]
      .map((word) => quoted(String(word)));
  }
}
