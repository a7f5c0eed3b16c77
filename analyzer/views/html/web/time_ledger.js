// CPU time and waits in any range, by row, from the cells of models/time_ledger.h.
"use strict";
/* global formatValue, slotOfLine */
/* exported TimeLedger */

const ON_CPU = 0;
const ACTIVITIES = ["on a CPU", "blocked", "in the run queue"];

class TimeLedger {
  constructor(data, grid) {
    Object.assign(this, { data, grid, facts: data.facts });
    this.calls = data.ids("time.call");
    // It is -1 for a row that --focus or --ignore has left out.
    this.charged = data.ids("time.charged");
    this.threads = data.ids("time.thread");
    this.activities = data.ids("time.activity");
    this.waits = data.facts.waits;
  }

  threadOf(row) {
    return this.facts.threads[this.threads[row]];
  }

  imageOf(row) {
    return this.facts.images[this.threadOf(row).image];
  }

  searchOwnNames(matches) {
    const named = this.facts.threads.map((thread) => thread && matches(thread.name));
    return (row) => named[this.threads[row]];
  }

  forEachCell({ name }, visit) {
    const [rows, slots] = ["span.row", "span.slot"].map((column) => this.data.ids(column));
    const [weights, samples] = ["span.weight", "span.samples"].map((key) => this.data.numbers(key));
    rows.forEach((row, cell) => {
      const counts = name === "wall" || (this.activities[row] === ON_CPU) === (name === "cpu");
      if (counts && this.charged[row] >= 0) visit(row, slots[cell], weights[cell], samples[cell]);
    });
  }

  measure(cost, range) {
    const [values, counts] = [0, 1].map(() => new Float64Array(this.calls.length));
    this.forEachCell(cost, (row, slot, weight, samples) => {
      if (slot < slotOfLine(range.from) || slot > slotOfLine(range.to)) return;
      values[row] += weight;
      counts[row] += samples;
    });
    return { values, counts };
  }

  describeActivities({ cost, values }) {
    const sums = ACTIVITIES.map(() => 0);
    values.forEach((value, row) => { sums[this.activities[row]] += value; });
    return ACTIVITIES.map((words, activity) => `${formatValue(cost.unit, sums[activity])} ${words}`)
      .slice(cost.name === "wall" ? ON_CPU : ON_CPU + 1).join(", ");
  }

  series(cost, includes) {
    const values = new Float64Array(this.grid.buckets);
    this.forEachCell(cost, (row, slot, weight) => {
      if (includes(row)) values[this.grid.bucketOfSlot(slot)] += weight;
    });
    return { values };
  }
}
