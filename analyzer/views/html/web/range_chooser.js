// Pointing at a chart reads out that moment in all of its group. Dragging over it chooses a range,
// and so do the arrow keys with Shift.
"use strict";
/* global all */
/* exported RangeChooser */

// The buckets around one that stand well above the usual, from just before their rise. Where there
// is no such spike, it is that one bucket.
function spikeAround(bucket, values) {
  const usual = values.slice().sort((left, right) => left - right)[values.length >> 1];
  const foot = usual + (values[bucket] - usual) / 4;
  let [from, to] = [bucket, bucket + 1];
  while (values[from - 1] > foot) from--;
  while (values[to] > foot) to++;
  const isSpike = values[bucket] > usual && to - from <= values.length / 4;
  return isSpike ? { from: Math.max(from - 1, 0), to } : { from: bucket, to: bucket + 1 };
}

class RangeChooser {
  // `choose(text of a range, plot, gesture)` is missing if nothing follows a range.
  constructor(grid, choose) {
    Object.assign(this, { grid, choose, cursor: 0, anchor: null });
  }

  // valuesOf() gives the chart's values by bucket.
  attach(plot, valuesOf) {
    const shareOf = (event) => {
      const box = plot.getBoundingClientRect();
      return Math.max(0, Math.min((event.clientX - box.left) / box.width, 1));
    };
    let first = null;
    const dragged = (event) => {
      const bucket = this.grid.bucketAt(shareOf(event));
      return { from: Math.min(first, bucket), to: Math.max(first, bucket) + 1 };
    };
    plot.tabIndex = 0;
    plot.setAttribute("role", "application");
    plot.setAttribute("aria-label", "Chart: arrow keys move, and with Shift choose a range");
    plot.addEventListener("pointerdown", (event) => {
      if (event.button || !this.choose) return;
      first = this.grid.bucketAt(shareOf(event));
      plot.setPointerCapture(event.pointerId);
    });
    plot.addEventListener("pointermove", (event) => {
      this.point(plot, shareOf(event));
      if (first !== null) this.shade(dragged(event));
    });
    plot.addEventListener("pointerup", (event) => {
      if (first === null) return;
      let range = dragged(event);
      if (range.to === range.from + 1) range = spikeAround(first, valuesOf());
      [first, this.anchor, this.cursor] = [null, range.from, range.to];
      this.choose(this.grid.formatRange(range), plot);
    });
    plot.addEventListener("pointercancel", () => {
      first = null;
      this.shade(this.range);
    });
    plot.addEventListener("pointerleave", () => this.point(plot, null));
    plot.addEventListener("blur", () => this.point(plot, null));
    plot.addEventListener("keydown", (event) => this.handleKey(plot, event));
  }

  handleKey(plot, event) {
    const { buckets } = this.grid;
    const move = { ArrowLeft: -1, ArrowRight: 1, PageUp: -10, PageDown: 10, Home: -buckets,
      End: buckets }[event.key];
    if (event.altKey || (!move && event.key !== "Escape")) return;
    event.preventDefault();
    if (!event.shiftKey) this.anchor = null;
    else if (this.anchor === null) this.anchor = this.cursor;
    this.cursor = Math.max(0, Math.min(this.cursor + (move || 0), buckets));
    this.point(plot, this.grid.shareOf(this.cursor));
    if (!this.choose) return;
    const [from, to] = [Math.min, Math.max].map((pick) => pick(this.anchor, this.cursor));
    const text = this.grid.formatRange({ from, to });
    if (!move) this.choose("", plot);
    else if (event.shiftKey) this.choose(text, plot, `keys from ${this.anchor}`);
    // A finding's chart is built anew for another range.
    if (!plot.isConnected) all(".plot").find((other) => other.offsetParent).focus();
  }

  // A share of null ends the readout.
  point(plot, share) {
    const charts = plot.closest(".charts");
    const times = charts.dataset.times.split("|");
    const index = Math.min(Math.floor(share / charts.dataset.stepShare + 1e-3), times.length - 1);
    charts.classList.toggle("pointed", share !== null);
    charts.style.setProperty("--pointer", `${100 * share}%`);
    all("[data-values]", charts).forEach((readout) => {
      const { dataset } = readout;
      dataset.resting = dataset.resting || readout.textContent;
      readout.textContent = share === null ? dataset.resting
        : `${dataset.values.split("|")[index]} at ${times[index]}`;
    });
  }

  shade(range) {
    const main = document.querySelector("main");
    main.classList.toggle("ranged", !this.grid.isWhole(range));
    main.style.setProperty("--from", `${100 * this.grid.shareOf(range.from)}%`);
    main.style.setProperty("--to", `${100 * this.grid.shareOf(range.to)}%`);
  }

  show(range) {
    this.range = range;
    this.shade(range);
  }
}
