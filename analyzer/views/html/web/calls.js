// The report's stacks, as in symbols/symbols.h: a prefix tree of calls, each at a place in a
// function. It makes the Stacks of a flame graph from them.
"use strict";
/* global formatParts, numberSymbols, Stacks */
/* exported Calls */

const CALL_CUT = 1;

class Calls {
  constructor(data) {
    const { functions, places, threads } = data.facts;
    this.data = data;
    this.places = places;
    this.parents = data.ids("call.distance");
    this.placeIds = data.ids("call.place");
    this.count = this.parents.length;
    for (let call = 0; call < this.count; call++) this.parents[call] = call - this.parents[call];
    this.isLibraryAt = Uint8Array.from(places, (place) => place && place.library);
    this.lineAt = places.map((place) => (place && /:\d+$/.test(place.place) ? place.place : ""));
    this.hasInlined = places.some((place) => place && place.inlined);
    places.filter(Boolean).forEach((place) => {
      const symbol = functions[place.function];
      symbol.isOwn = symbol.isOwn || !place.library;
      if (place.place) symbol.brief = place.name;
    });

    // A function's id is also that of its symbol.
    this.symbols = [...functions];
    const addMark = (name) => this.symbols.push({ name, colour: "z", module: "" }) - 1;
    this.emptyId = addMark("[no stack]");
    this.cutId = addMark("[stack cut]");
    const names = new Set(threads.filter(Boolean).map(({ name }) => name));
    this.threadIds = new Map(Array.from(names, (name) => [name, addMark(name)]));
    numberSymbols(this.symbols);
    this.trees = [];
  }

  placeOf(call) {
    return call > CALL_CUT ? this.places[this.placeIds[call]]
      : { ...this.symbols[call ? this.cutId : this.emptyId], place: "", file: "" };
  }

  // As "file.c:12", or empty without debug information.
  lineOf(call) {
    return (call > CALL_CUT && this.lineAt[this.placeIds[call]]) || "";
  }

  isLibrary(call) {
    return call > CALL_CUT && this.isLibraryAt[this.placeIds[call]] === 1;
  }

  // From the innermost. `times` counts a frame that calls itself.
  framesOf(call) {
    const guessed = this.data.ids("call.guessed");
    const frames = [];
    do {
      const last = frames[frames.length - 1];
      const frame = { place: this.placeOf(call), guessed: guessed[call], times: 1 };
      if (last && last.place === frame.place && last.guessed === frame.guessed) last.times++;
      else frames.push(frame);
      call = this.parents[call];
    } while (call);
    return frames;
  }

  // By call: whether any of its frames has such a function, file or module.
  search(matches) {
    const { parents, placeIds, symbols } = this;
    const inFunction = symbols.map(({ name, module, path = "" }) =>
      [name, module, path].some(matches));
    const atPlace = Uint8Array.from(this.places, (place) =>
      place && (inFunction[place.function] || matches(place.file) || matches(place.place)));
    const found = new Uint8Array(this.count);
    for (let call = CALL_CUT + 1; call < this.count; call++) {
      found[call] = found[parents[call]] | atPlace[placeIds[call]];
    }
    return found;
  }

  // The calls as nodes, and one more for the empty stack. Folding leaves, of each run of library
  // frames, the one that the program called. `nodeOf` gives the node that stands for a call.
  treeOf(isFolded) {
    if (this.trees[Number(isFolded)]) return this.trees[Number(isFolded)];
    const { count, placeIds, isLibraryAt } = this;
    const functionAt = Int32Array.from(this.places, (place) => (place ? place.function : 0));
    const [parents, symbolIds, nodeOf] = [0, 1, 2].map(() => new Int32Array(count + 1));
    nodeOf[CALL_CUT] = CALL_CUT;
    for (let call = CALL_CUT + 1; call < count; call++) {
      const parent = this.parents[call];
      const folds = isFolded && isLibraryAt[placeIds[call]] && this.isLibrary(parent);
      parents[call] = nodeOf[parent];
      nodeOf[call] = folds ? nodeOf[parent] : call;
      symbolIds[call] = functionAt[placeIds[call]];
    }
    nodeOf[0] = count;
    symbolIds[count] = this.emptyId;
    symbolIds[CALL_CUT] = this.cutId;
    return this.trees[Number(isFolded)] =
      { parents, symbolIds, nodeOf, symbols: this.symbols, lineOf: (node) => this.lineOf(node) };
  }

  // Samples and waits have their thread's name as their outermost frame.
  treeByThread(measure, { parents, symbolIds, nodeOf }) {
    const originals = [0];
    const copy = { parents: [0], symbolIds: [0], symbols: this.symbols,
      lineOf: (node) => this.lineOf(originals[node]) };
    const addNode = (parent, id, original = 0) => {
      originals.push(original);
      copy.symbolIds.push(id);
      return copy.parents.push(parent) - 1;
    };
    const copiesByThread = new Map();
    const nodes = measure.ledger.calls.map((call, row) => {
      if (!measure.values[row]) return 0;
      const id = this.threadIds.get(measure.ledger.threadOf(row).name);
      if (!copiesByThread.has(id)) copiesByThread.set(id, new Map([[0, addNode(0, id)]]));
      const copies = copiesByThread.get(id);
      const missing = [];
      for (let node = nodeOf[call]; !copies.has(node); node = parents[node]) missing.push(node);
      missing.reverse().forEach((node) => {
        copies.set(node, addNode(copies.get(parents[node]), symbolIds[node], node));
      });
      return copies.get(nodeOf[call]);
    });
    return [copy, (row) => nodes[row]];
  }

  stacksOf(measure, isFolded) {
    const { cost, ledger, values, estimated } = measure;
    const calls = this.treeOf(isFolded);
    const [tree, nodeOfRow] = cost.isMemory ? [calls, (row) => calls.nodeOf[ledger.calls[row]]]
      : this.treeByThread(measure, calls);
    const own = { value: new Float64Array(tree.parents.length) };
    if (measure.hasUncertainRows) own.doubt = new Float64Array(tree.parents.length);
    for (let row = 0; row < values.length; row++) {
      own.value[nodeOfRow(row)] += values[row];
      if (own.doubt && values[row]) own.doubt[nodeOfRow(row)] += ledger.uncertain[row];
    }
    const palette = cost.isMemory ? "memory" : "cpu";
    return new Stacks(tree, own, { unit: cost.unit, estimated, palette, isFolded });
  }

  // The call whose own cost a row is: the innermost, or the one that waited. With folding, that of
  // a library counts for the program's function that called it.
  ownerOf(ledger, row, isFolded) {
    let own = ledger.charged[row];
    while (isFolded && this.isLibrary(own)) own = this.parents[own];
    return own > CALL_CUT ? own : ledger.charged[row];
  }

  // By symbol, its own cost. describe(ids) gives for each the lines of that, and what they wait in.
  selfBySymbol({ ledger, values }, isFolded) {
    const { symbolIds, nodeOf } = this.treeOf(isFolded);
    const forEachRow = (visit) => {
      for (let row = 0; row < values.length; row++) {
        if (!values[row]) continue;
        const call = this.ownerOf(ledger, row, isFolded);
        visit(symbolIds[nodeOf[call]], row, call);
      }
    };
    const self = new Float64Array(this.symbols.length);
    forEachRow((id, row) => { self[id] += values[row]; });
    const describe = (ids) => {
      const parts = new Map(ids.map((id) => [id, []]));
      forEachRow((id, row, call) => {
        if (!parts.has(id)) return;
        const wait = ledger.waits && ledger.waits[row];
        const line = this.lineOf(call);
        parts.get(id).push([wait ? `${line} in ${wait}`.trim() : line, values[row]]);
      });
      return ids.map((id) => formatParts(parts.get(id)));
    };
    return { self, describe };
  }
}
