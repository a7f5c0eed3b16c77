// The frames that flame_graph.c writes, measured by one cost. Frame 0 is the root, and each frame
// comes right before all that it calls.
"use strict";
/* exported FlameFrames, FlameTree */

const SCALES = {
  bytes: [[1, "B"], [2 ** 10, "KiB"], [2 ** 20, "MiB"], [2 ** 30, "GiB"], [2 ** 40, "TiB"],
    [2 ** 50, "PiB"]],
  nanoseconds: [[1, "ns"], [1e3, "us"], [1e6, "ms"], [1e9, "s"]],
};

// Control codes and bidirectional overrides would rearrange the text around a name.
// eslint-disable-next-line no-control-regex
const UNSAFE_CHARACTERS = /[\u0000-\u001f\u007f-\u009f\u2028-\u202e\u2066-\u2069]/g;

function spellBytes(character) {
  const bytes = Array.from(new TextEncoder().encode(character));
  return bytes.map((byte) => "\\x" + byte.toString(16).padStart(2, "0")).join("");
}

// What all costs share.
class FlameFrames {
  constructor(json) {
    const data = JSON.parse(json);
    this.measures = data.measures;
    this.colours = data.colours;
    this.names = data.names.map((name) => name.replace(UNSAFE_CHARACTERS, spellBytes));
    this.count = data.colours.length;
    this.depths = new Uint32Array(this.count);
    this.nameIds = new Uint32Array(this.count);
    this.parents = new Uint32Array(this.count);
    const latest = [0];
    for (let frame = 1; frame < this.count; frame++) {
      const depth = data.frames[2 * frame];
      this.depths[frame] = depth;
      this.nameIds[frame] = data.frames[2 * frame + 1];
      this.parents[frame] = latest[depth - 1];
      latest[depth] = frame;
    }
    // How far it is from each frame to the next one that it does not call.
    this.spans = this.addUp(new Float64Array(this.count).fill(1));
  }

  name(frame) {
    return frame ? this.names[this.nameIds[frame]] : "all";
  }

  addUp(values) {
    const totals = values.slice();
    for (let frame = this.count - 1; frame > 0; frame--) {
      totals[this.parents[frame]] += totals[frame];
    }
    return totals;
  }

  spread(pairs) {
    const values = new Float64Array(this.count);
    for (let index = 0, frame = 0; index < pairs.length; index += 2) {
      frame += pairs[index];
      values[frame] = pairs[index + 1];
    }
    return values;
  }
}

class FlameTree {
  constructor(frames, measure) {
    this.frames = frames;
    this.measure = measure;
    this.own = frames.spread(measure.values);
    this.totals = frames.addUp(this.own);
    this.widths = this.totals;
    if (measure.before) {
      const before = frames.spread(measure.before);
      this.before = frames.addUp(before);
      this.widths = frames.addUp(before.map((value, frame) => Math.max(value, this.own[frame])));
    }
    const flags = new Float64Array(frames.count);
    measure.uncertain.forEach((frame) => { flags[frame] = 1; });
    this.uncertain = frames.addUp(flags);
  }

  format(value) {
    const scales = SCALES[this.measure.unit];
    if (!scales) return value.toLocaleString("en-US");
    const [size, name] = scales.filter((scale) => scale[0] <= Math.max(value, 1)).pop();
    const scaled = value / size;
    return `${scaled.toFixed(size === 1 || scaled >= 99.95 ? 0 : 1)} ${name}`;
  }

  // `sum` picks the frames out of a column of totals.
  describeSum(sum) {
    const value = sum(this.totals);
    const text = (this.measure.estimated ? "about " : "") + this.format(value);
    if (!this.before) return `${text} (${(100 * value / (this.totals[0] || 1)).toFixed(1)}%)`;
    const before = sum(this.before);
    const change = (value < before ? "-" : "+") + this.format(Math.abs(value - before));
    return `from ${this.format(before)} to ${text} (${value === before ? "no change" : change})`;
  }

  describe(frame) {
    const own = this.own[frame] && !this.before ? `, ${this.format(this.own[frame])} its own` : "";
    const doubt = this.uncertain[frame] ? ", uncertain" : "";
    return this.describeSum((totals) => totals[frame]) + own + doubt;
  }

  // Calls visit(frame, left, width) for the focus, its callers, and what has room below it.
  layOut(focus, pixels, visit) {
    const { depths, parents, spans } = this.frames;
    if (!this.widths[focus]) return;
    for (let frame = focus; frame;) {
      frame = parents[frame];
      visit(frame, 0, pixels);
    }
    const scale = pixels / this.widths[focus];
    const lefts = [];
    lefts[depths[focus]] = 0;
    for (let frame = focus; frame < focus + spans[focus];) {
      const left = lefts[depths[frame]];
      const width = this.widths[frame] * scale;
      lefts[depths[frame]] += width;
      lefts[depths[frame] + 1] = left;
      // Of many narrow frames, the one on each pixel's edge stands for the rest.
      const shown = width >= 0.5 || Math.floor(left + width) > Math.floor(left);
      if (shown) visit(frame, left, width >= 0.5 ? width : 1);
      frame += shown ? 1 : spans[frame];
    }
  }

  // A query is text in any case, or a /regular expression/. A stack counts once in the summary.
  search(query) {
    const { names, nameIds, spans, count } = this.frames;
    const lowerCase = query.toLowerCase();
    let test = (name) => name.toLowerCase().includes(lowerCase);
    if (/^\/.+\/$/.test(query)) {
      try {
        const pattern = new RegExp(query.slice(1, -1));
        test = (name) => pattern.test(name);
      } catch (error) {
        return { matches: () => false, summary: "Not a regular expression" };
      }
    }
    const matching = names.map(test);
    const matches = (frame) => frame > 0 && matching[nameIds[frame]];
    const outermost = [];
    for (let frame = 1; frame < count; frame += matches(frame) ? spans[frame] : 1) {
      if (matches(frame) && this.widths[frame]) outermost.push(frame);
    }
    const sum = (totals) => outermost.reduce((total, frame) => total + totals[frame], 0);
    return { matches, summary: outermost.length ? `Matched ${this.describeSum(sum)}` : "No match" };
  }
}
