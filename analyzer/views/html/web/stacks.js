// A prefix tree of stacks, measured by one cost. It can have millions of nodes, so it is columns.
// Node 0 is the root, and a parent comes before its children. Each node has a *symbol*, which is a
// name and a colour.
"use strict";
/* global formatValue, formatShare */
/* exported Stacks, numberSymbols */

// Symbols that look the same get the same number, and are one frame in a graph.
function numberSymbols(symbols) {
  const numbers = new Map();
  symbols.forEach((symbol, index) => {
    const key = symbol.colour + symbol.name;
    if (!numbers.has(key)) numbers.set(key, index);
    symbol.number = numbers.get(key);
  });
}

class Stacks {
  // `own` has columns of each node's own `value`, and maybe of its cost `before` and its `doubt`.
  // `style` has the unit, the palette, whether the figures are estimated, and whether library
  // frames are folded. A report's tree has lineOf(node), and a file's the set of nodes whose change
  // is `noise`.
  constructor(tree, own, style) {
    Object.assign(this, tree, { own, style, count: tree.parents.length });
    // In a comparison a stack is as wide as the larger of its costs, so one that has gone shows.
    if (own.before) own.width = own.before.map((value, node) => Math.max(value, own.value[node]));
    this.totals = {};
    Object.keys(own).forEach((key) => { this.totals[key] = this.addUp(own[key]); });
    this.ownWidths = own.width || own.value;
    this.widths = this.totals.width || this.totals.value;
    this.linkChildren();
  }

  addUp(values) {
    const { parents } = this;
    const totals = values.slice();
    for (let node = this.count - 1; node > 0; node--) totals[parents[node]] += totals[node];
    return totals;
  }

  // Those without a cost are left out.
  linkChildren() {
    const { parents, widths } = this;
    const firstChild = this.firstChild = new Int32Array(this.count);
    const nextSibling = this.nextSibling = new Int32Array(this.count);
    for (let node = this.count - 1; node > 0; node--) {
      if (!widths[node]) continue;
      nextSibling[node] = firstChild[parents[node]];
      firstChild[parents[node]] = node;
    }
  }

  // Adds up each of the columns over those nodes.
  sum(columns, nodes) {
    const sums = {};
    for (const [key, column] of Object.entries(columns)) {
      let sum = 0;
      for (let index = 0; index < nodes.length; index++) sum += column[nodes[index]];
      sums[key] = sum;
    }
    return sums;
  }

  // By symbol: the cost with callees, in which a stack counts once however often it has the symbol.
  totalsBySymbol() {
    const { parents, symbolIds, firstChild, nextSibling, widths } = this;
    const totals = new Float64Array(this.symbols.length);
    const onStack = new Int32Array(this.symbols.length);
    for (let node = firstChild[0]; node;) {
      if (!onStack[symbolIds[node]]++) totals[symbolIds[node]] += widths[node];
      let next = firstChild[node];
      for (; !next && node; node = parents[node]) {
        onStack[symbolIds[node]]--;
        next = nextSibling[node];
      }
      node = next;
    }
    return totals;
  }

  format(value) {
    return formatValue(this.style.unit, value);
  }

  describe({ value, before }) {
    const text = (this.style.estimated ? "about " : "") + this.format(value);
    if (before === undefined) return `${text} (${formatShare(value, this.totals.value[0])})`;
    const change = (value < before ? "-" : "+") + this.format(Math.abs(value - before));
    return `from ${this.format(before)} to ${text} (${value === before ? "no change" : change})`;
  }
}
