// The lines to which a range snaps, as in models/grid.h. Line 0 is the report's start, and the last
// one its end. A range includes both of its lines, as --from and --to do.
"use strict";
/* exported Grid, slotOfLine */

const slotOfLine = (line) => 2 * line + 1;

// Exact, and as `reel` takes it.
function secondsOf(nanoseconds) {
  const fraction = String(nanoseconds % 1e9).padStart(9, "0");
  return `${Math.floor(nanoseconds / 1e9)}.${fraction}`.replace(/\.?0*$/, "");
}

class Grid {
  constructor({ start, end, step, from, to }) {
    Object.assign(this, { start, end, step, window: { from, to } });
    this.buckets = Math.ceil((end - start) / step);
  }

  timeOf(line) {
    return Math.min(this.start + line * this.step, this.end);
  }

  // A share is a part of a chart's width.
  shareOf(line) {
    return (this.timeOf(line) - this.start) / (this.end - this.start);
  }

  bucketAt(share) {
    const bucket = Math.floor(share * (this.end - this.start) / this.step);
    return Math.max(0, Math.min(bucket, this.buckets - 1));
  }

  // The events on a line are drawn in the bucket that it begins.
  bucketOfSlot(slot) {
    return Math.min(Math.max(slot - 1, 0) >> 1, this.buckets - 1);
  }

  // Takes "1.2-2.4" in seconds, and widens it to lines. Anything else is the whole.
  parseRange(text) {
    const [from, to] = text.split("-").map((word) => Math.round(parseFloat(word) * 1e9));
    const range = {
      from: Math.max(0, Math.floor((from - this.start) / this.step)),
      to: Math.min(this.buckets, Math.ceil((to - this.start) / this.step)),
    };
    return range.from < range.to ? range : { from: 0, to: this.buckets };
  }

  isWhole({ from, to }) {
    return from === 0 && to === this.buckets;
  }

  formatRange(range) {
    const [from, to] = [range.from, range.to].map((line) => secondsOf(this.timeOf(line)));
    return this.isWhole(range) || from === to ? "" : `${from}-${to}`;
  }

  // With as many decimals as tell the lines apart.
  describeLine(line) {
    const decimals = Math.max(0, Math.ceil(Math.log10(1e9 / this.step) - 0.01));
    return `${(this.timeOf(line) / 1e9).toFixed(decimals + (line === this.buckets))} s`;
  }

  describeRange({ from, to }) {
    return `${this.describeLine(from)} to ${this.describeLine(to)}`;
  }

  optionsOf(range) {
    const from = range.from ? this.timeOf(range.from) : this.window.from;
    const to = range.to < this.buckets ? this.timeOf(range.to) : this.window.to;
    return [["--from", from], ["--to", to]].filter(([, time]) => time !== null)
      .map(([name, time]) => [name, `${secondsOf(time)}s`]);
  }
}
