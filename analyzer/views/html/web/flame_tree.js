// The frames of a flame graph: Stacks merged by name, from the outermost or from the innermost.
// A frame gets its callees only when they are asked for, so the work follows what is on the screen.
"use strict";
/* global formatParts */
/* exported TopDownTree, BottomUpTree */

// As in flame_graph.c: the parts of the largest change from which each shade is used.
const CHANGE_STEPS = [0.02, 0.1, 0.3, 0.7];

// A subclass supplies split(frame), leadsToMatch(frame, search), and partsOf(frame), which gives
// the frame's nodes as [node, cost].
class FlameTree {
  constructor(stacks) {
    this.stacks = stacks;
    const sums = stacks.sum(stacks.totals, [0]);
    this.root = this.makeFrame(null, [{ name: "all", colour: "z" }], sums);
    const { value, before } = stacks.totals;
    this.largestChange = before &&
      before.reduce((most, earlier, node) => Math.max(most, Math.abs(value[node] - earlier)), 1);
  }

  makeFrame(parent, symbols, sums) {
    const width = sums.width === undefined ? sums.value : sums.width;
    return { parent, depth: parent ? parent.depth + 1 : 0, symbols, sums, width };
  }

  childrenOf(frame) {
    const byName = ({ symbols: [left] }, { symbols: [right] }) =>
      (left.name > right.name) - (left.name < right.name);
    return frame.children || (frame.children = this.split(frame).sort(byName));
  }

  // Only the frames of the upright graph have been judged.
  isNoise({ nodes }) {
    const { noise } = this.stacks;
    return Boolean(noise && nodes) && nodes.every((node) => noise.has(node));
  }

  colourOf(frame) {
    const { value, before } = frame.sums;
    if (before === undefined) return frame.symbols[0].colour;
    if (this.isNoise(frame)) return "z";
    const share = Math.abs(value - before) / this.largestChange;
    const shade = CHANGE_STEPS.filter((step) => share >= step).length;
    return (value > before ? "zabcd" : "zefgh")[shade];
  }

  describe(frame) {
    const { sums, own } = frame;
    const itsOwn = own && sums.before === undefined ? `, ${this.stacks.format(own)} its own` : "";
    return this.stacks.describe(sums) + itsOwn + (this.isNoise(frame) ? ", within the noise" : "") +
      (sums.doubt ? ", uncertain" : "");
  }

  describeLines(frame) {
    const { lineOf } = this.stacks;
    if (lineOf && frame.parent && frame.lines === undefined) {
      frame.lines = formatParts(this.partsOf(frame).map(([node, value]) => [lineOf(node), value]));
    }
    return frame.lines ? `at ${frame.lines}` : "";
  }

  // A path is the numbers of the symbols, so it holds for any range.
  pathOf(frame) {
    const numbers = [];
    for (; frame.parent; frame = frame.parent) numbers.push(frame.symbols[0].number);
    return numbers.reverse().join(".");
  }

  // Follows the path as far as this graph has it.
  frameAt(path) {
    let frame = this.root;
    for (const number of path ? path.split(".").map(Number) : []) {
      const child = this.childrenOf(frame).find(({ symbols }) => symbols[0].number === number);
      if (!child) break;
      frame = child;
    }
    return frame;
  }

  // Calls visit(frame, left, width) for the focus, its callers, and what has room below it.
  layOut(focus, pixels, visit) {
    if (!focus.width) return;
    for (let frame = focus.parent; frame; frame = frame.parent) visit(frame, 0, pixels);
    const scale = pixels / focus.width;
    for (const pending = [[focus, 0]]; pending.length;) {
      const [frame, left] = pending.pop();
      visit(frame, left, frame.width * scale >= 0.5 ? frame.width * scale : 1);
      const shown = [];
      let start = left;
      for (const child of this.childrenOf(frame)) {
        const end = start + child.width * scale;
        // Of many narrow frames, the one on each pixel's edge stands for the rest.
        if (end - start >= 0.5 || Math.floor(end) > Math.floor(start)) shown.push([child, start]);
        start = end;
      }
      while (shown.length) pending.push(shown.pop());
    }
  }
}

// A frame has the nodes whose paths have the same names.
class TopDownTree extends FlameTree {
  constructor(stacks) {
    super(stacks);
    this.root.nodes = [0];
  }

  split(frame) {
    const { stacks } = this;
    const { firstChild, nextSibling, symbolIds, symbols } = stacks;
    const groups = new Map();
    for (const parent of frame.nodes) {
      for (let node = firstChild[parent]; node; node = nextSibling[node]) {
        const { number } = symbols[symbolIds[node]];
        if (!groups.has(number)) groups.set(number, []);
        groups.get(number).push(node);
      }
    }
    return Array.from(groups.values(), (nodes) => {
      const found = new Set(nodes.map((node) => symbols[symbolIds[node]]));
      const own = stacks.sum(stacks.own, nodes).value;
      return { ...this.makeFrame(frame, [...found], stacks.sum(stacks.totals, nodes)), nodes, own };
    });
  }

  partsOf(frame) {
    return frame.nodes.map((node) => [node, this.stacks.widths[node]]);
  }

  leadsToMatch(frame, search) {
    return frame.nodes.some((node) => search.isAtOrBelow[node]);
  }
}

// A frame has a run of the stacks' innermost nodes, and for each the caller that comes next.
// Splitting it sorts both runs in place.
class BottomUpTree extends FlameTree {
  constructor(stacks) {
    super(stacks);
    const leaves = new Int32Array(stacks.count);
    let count = 0;
    for (let node = 1; node < stacks.count; node++) {
      if (stacks.ownWidths[node]) leaves[count++] = node;
    }
    Object.assign(this.root, { leaves: leaves.slice(0, count), callers: leaves.slice(0, count) });
    // By symbol, and 0 between splits.
    this.sizes = new Int32Array(stacks.symbols.length + 1);
  }

  split(frame) {
    const { stacks, sizes } = this;
    const { parents, symbolIds, symbols } = stacks;
    const leaves = frame.leaves.slice();
    const callers = frame.callers.slice();
    const ended = symbols.length;
    const ids = [];
    for (let index = 0; index < callers.length; index++) {
      const id = callers[index] ? symbolIds[callers[index]] : ended;
      if (!sizes[id]++) ids.push(id);
    }
    const numberOf = (id) => (id === ended ? ended : symbols[id].number);
    const runs = new Map();
    let end = 0;
    for (const id of ids.sort((left, right) => numberOf(left) - numberOf(right))) {
      if (!runs.has(numberOf(id))) runs.set(numberOf(id), { start: end, found: [] });
      const run = runs.get(numberOf(id));
      run.found.push(symbols[id]);
      run.end = sizes[id] = end += sizes[id];
    }
    for (let index = callers.length; index--;) {
      const place = --sizes[callers[index] ? symbolIds[callers[index]] : ended];
      frame.leaves[place] = leaves[index];
      frame.callers[place] = parents[callers[index]];
    }
    ids.forEach((id) => { sizes[id] = 0; });
    runs.delete(ended);
    return Array.from(runs.values(), (run) => {
      const part = frame.leaves.subarray(run.start, run.end);
      return { ...this.makeFrame(frame, run.found, stacks.sum(stacks.own, part)), leaves: part,
        callers: frame.callers.subarray(run.start, run.end) };
    });
  }

  partsOf(frame) {
    return Array.from(frame.leaves, (leaf) => {
      let node = leaf;
      for (let depth = 1; depth < frame.depth; depth++) node = this.stacks.parents[node];
      return [node, this.stacks.ownWidths[leaf]];
    });
  }

  leadsToMatch(frame, search) {
    return frame.leaves.some((leaf) => search.reach[leaf] >= frame.depth);
  }
}
