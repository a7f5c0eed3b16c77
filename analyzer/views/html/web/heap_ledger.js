// The costs of memory in any range, by row, from the cells of models/heap_ledger.h.
"use strict";
/* global runningSums, slotOfLine */
/* exported HeapLedger */

const CELL_COLUMNS = {
  allocated: ["cell.allocated", "cell.allocations"],
  allocations: ["cell.allocations", "cell.allocations"],
  temporary: ["cell.temporary", "cell.temporary"],
};

class HeapLedger {
  constructor(data, grid) {
    Object.assign(this, { data, grid, facts: data.facts });
    this.calls = this.charged = runningSums(data.ids("row.callChange"));
    this.images = data.ids("row.image");
    this.findings = data.ids("row.finding");
    this.uncertain = data.ids("row.uncertain");
    this.cellRows = runningSums(data.ids("cell.rowChange"));
    // A slot's cells lie between its own start and the next one.
    this.starts = runningSums(Int32Array.of(0, ...data.ids("slot.cells")));
  }

  imageOf(row) {
    return this.facts.images[this.images[row]];
  }

  // A test of rows by their slab cache, and by the C++ types that a scan found in their blocks.
  searchOwnNames(matches) {
    const { placements, holders, labels } = this.facts;
    const heldByMatch = holders.map(({ path }) => matches(path.split(" -> ")[0]));
    const scanned = new Set(placements.filter(({ holder, isBelow }) => heldByMatch[holder] ||
      (!isBelow && holders[holder].type && matches(holders[holder].type))).map(({ row }) => row));
    const named = new Set(Object.keys(labels).filter((id) => matches(labels[id])).map(Number));
    const labelIds = this.data.ids("row.label");
    return (row) => scanned.has(row) || named.has(labelIds[row]);
  }

  // Adds a column's cells in those slots to the rows' sums, if they were born in `born` or later.
  addCells(sums, name, first, last, born = 0) {
    const { cellRows, starts } = this;
    const column = this.data.numbers(name);
    const ages = this.data.ids("cell.age");
    for (let slot = first; slot <= last; slot++) {
      for (let cell = starts[slot]; cell < starts[slot + 1]; cell++) {
        if (slot - ages[cell] >= born) sums[cellRows[cell]] += column[cell];
      }
    }
    return sums;
  }

  sumCells(...selection) {
    return this.addCells(new Float64Array(this.calls.length), ...selection);
  }

  // As in `reel`, sampled blocks are rounded by row.
  toBlocks(parts) {
    const { blockParts } = this.facts;
    return blockParts === 1 ? parts : parts.map((sum) => Math.round(sum / blockParts));
  }

  // What was allocated in the range and still live at its end, unless it is suppressed.
  leaked(first, last) {
    const values = this.sumCells("cell.bytes", first, last, first);
    const counts = this.toBlocks(this.sumCells("cell.blocks", first, last, first));
    const hiddenUpTo = this.data.numbers("row.hiddenUpTo");
    const interval = this.facts.sampleInterval;
    for (let row = 0; row < values.length; row++) {
      if (!hiddenUpTo[row]) continue;
      const samples = interval ? Math.floor(values[row] / interval) : Infinity;
      if (Math.min(counts[row], samples) <= hiddenUpTo[row]) values[row] = counts[row] = 0;
    }
    return { values, counts };
  }

  // A scan also suppresses what hangs from a suppressed block, which the cells cannot tell.
  hasLeaksBeyondCells() {
    const { values } = this.leaked(1, slotOfLine(this.grid.buckets));
    return this.data.numbers("leaked.value").some((value, row) => value !== values[row]);
  }

  highest() {
    return Math.max(...this.data.numbers("slot.peak"));
  }

  // The first moment of the range at which the most was live, as the slot in which it lies. That
  // may be the range's very start, which is the end of the slot before it.
  findPeak(first, last) {
    const peaks = this.data.numbers("slot.peak");
    let most = this.sumCells("cell.bytes", 0, first - 1).reduce((sum, value) => sum + value, 0);
    let moment = { slot: first - 1, isAtEnd: true };
    for (let slot = first; slot <= last; slot++) {
      if (peaks[slot] > most) [most, moment] = [peaks[slot], { slot }];
    }
    return moment;
  }

  // The same for some rows. Their level is known only at the end of each slot and at its peak of
  // all rows, so the moment has a `ceiling` if they may have had more in between.
  findOwnPeak(first, last, includes) {
    const { cellRows, starts } = this;
    const [peaks, bytes, peakBytes, allocated] = ["slot.peak", "cell.bytes", "cell.peakBytes",
      "cell.allocated"].map((name) => this.data.numbers(name));
    let [own, others, most, ceiling, moment] = [0, 0, 0, 0, null];
    for (let slot = 0; slot <= last; slot++) {
      let [atPeak, ownAtMost, othersAtLeast] = [own, own, others];
      for (let cell = starts[slot]; cell < starts[slot + 1]; cell++) {
        const gained = Math.max(allocated[cell], bytes[cell], peakBytes[cell]);
        if (includes(cellRows[cell])) {
          own += bytes[cell];
          atPeak += peakBytes[cell];
          ownAtMost += gained;
        } else {
          others += bytes[cell];
          othersAtLeast -= gained - bytes[cell];
        }
      }
      if (slot < first) {
        [most, moment] = [own, { slot, isAtEnd: true }];
        continue;
      }
      if (atPeak > most) [most, moment] = [atPeak, { slot }];
      if (own > most) [most, moment] = [own, { slot, isAtEnd: true }];
      ceiling = Math.max(ceiling, Math.min(ownAtMost, peaks[slot] - Math.max(othersAtLeast, 0)));
    }
    return { ...moment, ceiling: ceiling > most ? ceiling : 0 };
  }

  liveAt({ slot, isAtEnd, ceiling }) {
    const [values, parts] = ["Bytes", "Blocks"].map((figure) => this.addCells(
      this.sumCells(`cell.${figure.toLowerCase()}`, 0, slot - 1),
      isAtEnd ? `cell.${figure.toLowerCase()}` : `cell.peak${figure}`, slot, slot));
    const peakTime =
      isAtEnd ? this.grid.timeOf(slot >> 1) : this.data.numbers("slot.peakTime")[slot];
    return { values, counts: this.toBlocks(parts), peakTime, ceiling };
  }

  // Why a finding is not among the leaks of the whole report.
  fateOf(finding) {
    if (!this.fates) {
      this.fates = new Map();
      ["from before the report", "suppressed"].forEach((fate, born) => {
        this.sumCells("cell.bytes", 0, slotOfLine(this.grid.buckets), born).forEach((left, row) => {
          if (left > 0) this.fates.set(this.findings[row], fate);
        });
      });
    }
    return this.fates.get(finding) || "freed later";
  }

  // Returns null for a cost that takes a verdict on the range. The peak is that of the rows that
  // `includes` chooses, if it is given.
  measure({ name, unit }, range, includes) {
    const [first, last] = [slotOfLine(range.from), slotOfLine(range.to)];
    if (name === "peak") {
      return this.liveAt(includes ? this.findOwnPeak(first, last, includes)
        : this.findPeak(first, last));
    }
    if (CELL_COLUMNS[name]) {
      const [values, parts] = CELL_COLUMNS[name].map((column) =>
        this.sumCells(column, first, last, name === "temporary" ? first : 0));
      const counts = this.toBlocks(parts);
      return { values: unit === "bytes" ? values : counts.slice(), counts };
    }
    if (!this.grid.isWhole(range)) return name === "leaked" ? this.leaked(first, last) : null;
    const [values, counts] = ["value", "count"].map((key) => this.data.numbers(`${name}.${key}`));
    return { values: values.slice(), counts: counts.slice() };
  }

  // For each of `count` groups of rows, the most that was live in each bucket, as far as its lines
  // and the peaks of the whole show it. `groupOf` gives -1 for a row that is left out.
  levels(groupOf, count) {
    const { cellRows, starts, grid } = this;
    const bytes = this.data.numbers("cell.bytes");
    const peakBytes = this.data.numbers("cell.peakBytes");
    const series = Array.from({ length: count }, () => new Float64Array(grid.buckets));
    const live = new Float64Array(count);
    for (let slot = 0; slot <= slotOfLine(grid.buckets); slot++) {
      const before = live.slice();
      const atPeak = live.slice();
      for (let cell = starts[slot]; cell < starts[slot + 1]; cell++) {
        const group = groupOf(cellRows[cell]);
        if (group < 0) continue;
        live[group] += bytes[cell];
        atPeak[group] += peakBytes[cell];
      }
      const bucket = grid.bucketOfSlot(slot);
      for (let group = 0; slot && group < count; group++) {
        series[group][bucket] =
          Math.max(series[group][bucket], before[group], atPeak[group], live[group]);
      }
    }
    return series;
  }

  // The level of the included rows, or their sum in each bucket for a cost that adds up.
  series({ name, unit }, includes) {
    if (!CELL_COLUMNS[name]) {
      return { values: this.levels((row) => (includes(row) ? 0 : -1), 1)[0], isLevel: true };
    }
    const { cellRows, starts, grid } = this;
    const column = this.data.numbers(CELL_COLUMNS[name][0]);
    const parts = unit === "bytes" ? 1 : this.facts.blockParts;
    const values = new Float64Array(grid.buckets);
    for (let slot = 1; slot <= slotOfLine(grid.buckets); slot++) {
      for (let cell = starts[slot]; cell < starts[slot + 1]; cell++) {
        if (includes(cellRows[cell])) values[grid.bucketOfSlot(slot)] += column[cell] / parts;
      }
    }
    return { values };
  }
}
