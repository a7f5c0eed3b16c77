// The frames of a flame graph whose symbols pass a test.
"use strict";
/* exported FlameSearch */

const MATCHES_LISTED = 500;

class FlameSearch {
  constructor(tree, test) {
    const { stacks } = tree;
    const { parents, symbolIds, count, ownWidths } = stacks;
    const passes = Uint8Array.from(stacks.symbols, (symbol) => test(symbol));
    this.tree = tree;
    this.matching = new Set(stacks.symbols.filter((_, id) => passes[id]));
    // How many frames lead from a node up to its outermost match; 0 if it has none.
    const reach = this.reach = new Int32Array(count);
    const isAtOrBelow = this.isAtOrBelow = new Uint8Array(count);
    const matched = new Int32Array(count);
    let found = 0;
    for (let node = 1; node < count; node++) {
      reach[node] = reach[parents[node]] ? reach[parents[node]] + 1 : passes[symbolIds[node]];
      if (reach[node] && ownWidths[node]) matched[found++] = node;
    }
    for (let node = count - 1; node > 0; node--) {
      if (stacks.widths[node]) isAtOrBelow[node] |= passes[symbolIds[node]];
      isAtOrBelow[parents[node]] |= isAtOrBelow[node];
    }
    // A stack counts once.
    const sums = stacks.sum(stacks.own, matched.subarray(0, found));
    this.summary = found ? `Matched ${stacks.describe(sums)}` : "No match";
    if (stacks.style.isFolded && [...this.matching].some(({ isOwn }) => isOwn === false)) {
      this.summary += ", without the folded frames";
    }
    this.isEmpty = !found;
  }

  matches(frame) {
    return frame.symbols.some((symbol) => this.matching.has(symbol));
  }

  // The matching frames, widest first. Of very many it lists those in the widest branches.
  list() {
    if (this.frames) return this.frames;
    const byWidth = (left, right) => right.width - left.width;
    const { tree } = this;
    const pending = [tree.root];
    this.frames = [];
    while (pending.length && this.frames.length < MATCHES_LISTED) {
      const frame = pending.pop();
      if (this.matches(frame)) this.frames.push(frame);
      const next = tree.childrenOf(frame).filter((child) => tree.leadsToMatch(child, this));
      next.sort(byWidth).reverse().forEach((child) => pending.push(child));
    }
    this.hasMore = pending.length > 0;
    return this.frames.sort(byWidth);
  }
}
