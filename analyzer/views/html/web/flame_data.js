// Reads what flame_graph.c writes.
"use strict";
/* global numberSymbols, Stacks */
/* exported readStacks */

// Each frame comes right before all that it calls.
function readStacks(data) {
  const count = data.colours.length;
  const tree = { parents: new Int32Array(count), symbolIds: new Int32Array(count), symbols: [] };
  const ids = new Map();
  const latest = [0];
  for (let node = 1; node < count; node++) {
    const depth = data.frames[2 * node];
    const name = data.frames[2 * node + 1];
    const colour = data.colours[node];
    if (!ids.has(colour + name)) {
      const symbol = { name: data.names[name], brief: data.briefs[name], colour };
      ids.set(colour + name, tree.symbols.push(symbol) - 1);
    }
    tree.symbolIds[node] = ids.get(colour + name);
    tree.parents[node] = latest[depth - 1];
    latest[depth] = node;
  }
  numberSymbols(tree.symbols);
  const spread = (pairs) => {
    const values = new Float64Array(count);
    for (let index = 0, node = 0; index < pairs.length; index += 2) {
      node += pairs[index];
      values[node] = pairs[index + 1];
    }
    return values;
  };
  const own = { value: spread(data.values), doubt: new Float64Array(count) };
  if (data.before) own.before = spread(data.before);
  data.uncertain.forEach((node) => { own.doubt[node] = 1; });
  return new Stacks({ ...tree, noise: new Set(data.noise) }, own, data);
}
