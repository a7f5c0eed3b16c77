// Draws a flame graph into an SVG group. All frames of a colour are one path, so the document stays
// small however many there are.
"use strict";
/* global addSvg */
/* exported FlameDrawing */

// In pixels, as in flame_svg.c.
const ROW = 20;
const CHARACTER = 7;
const LEAST_ROWS = 6;
const TIP = { line: 16, padding: 8, characters: 100 };

// A name that does not fit gives way to its brief form, which then loses its outer scopes.
function labelOf({ name, brief }, characters) {
  const whole = name.length <= characters ? name : brief || name;
  let label = whole;
  for (let at = 0, depth = 0; at + 2 < whole.length && label.length > characters; at++) {
    depth += "<(".includes(whole[at]) - ">)".includes(whole[at]);
    if (!depth && whole.startsWith("::", at)) label = whole.slice(at + 2);
  }
  return label.length <= characters ? label : label.slice(0, characters - 1) + "\u2026";
}

class FlameDrawing {
  constructor(group, resize) {
    Object.assign(this, { group, resize, rows: [] });
  }

  // `search` may be null.
  draw(tree, focus, search, pixels) {
    Object.assign(this, { tree, pixels, rows: [] });
    const paths = new Map();
    const extend = (kind, outline) => paths.set(kind, (paths.get(kind) || "") + outline);
    let lengths = "";
    this.group.setAttribute("class", `flame ${tree.stacks.style.palette}`);
    this.group.replaceChildren();
    const shapes = addSvg(this.group, "g");
    tree.layOut(focus, pixels, (frame, left, width) => {
      const top = frame.depth * ROW;
      const isCaller = frame.depth < focus.depth;
      const colour = tree.colourOf(frame) + (search || isCaller ? " faded" : "");
      const drawn = (width > 2 ? width - 1 : width).toFixed(1);
      extend(search && search.matches(frame) ? "match" : colour,
        `M${left.toFixed(1)} ${top}h${drawn}v${ROW - 1}h-${drawn}z`);
      const { before, value } = frame.sums;
      if (before !== undefined && before !== value && !isCaller) {
        lengths += `M${left} ${top + 1}h${before / frame.width * width}` +
          `M${left} ${top + ROW - 2}h${value / frame.width * width}`;
      }
      (this.rows[frame.depth] = this.rows[frame.depth] || []).push({ frame, left, width });
      if (width < 4 * CHARACTER) return;
      addSvg(this.group, "text", { x: left + 4, y: top + 14 },
        labelOf(frame.symbols[0], Math.floor(width / CHARACTER) - 1));
    });
    paths.forEach((outlines, kind) => addSvg(shapes, "path", { class: kind, d: outlines }));
    addSvg(shapes, "path", { class: "lengths", d: lengths });
    this.outline = addSvg(this.group, "rect", { class: "selected" });
    this.tip = addSvg(this.group, "g", { class: "tip" });
    this.height = Math.max(this.rows.length, LEAST_ROWS) * ROW;
    this.resize(this.height);
  }

  boxOf(frame) {
    return (this.rows[frame.depth] || []).find((box) => box.frame === frame);
  }

  hasLabel(frame) {
    const box = this.boxOf(frame);
    return Boolean(box) && box.width >= 4 * CHARACTER;
  }

  pointOf(event) {
    const point = new DOMPoint(event.clientX, event.clientY);
    return point.matrixTransform(this.group.getScreenCTM().inverse());
  }

  frameAt({ x, y }) {
    const row = this.rows[Math.floor(y / ROW)] || [];
    const box = row.find(({ left, width }) => x >= left && x < left + width);
    return box && box.frame;
  }

  select(frame) {
    const { left, width } = this.boxOf(frame);
    Object.entries({ x: left, y: frame.depth * ROW, width, height: ROW - 1 })
      .forEach(([name, value]) => this.outline.setAttribute(name, value));
    this.showTip(frame, { x: left, y: frame.depth * ROW + 4 });
    this.outline.scrollIntoView({ block: "nearest" });
  }

  hideTip() {
    this.tip.replaceChildren();
    this.resize(this.height);
  }

  // The tip has the whole name, and the drawing grows if it takes that.
  showTip(frame, { x, y }) {
    this.tip.replaceChildren();
    const room = Math.floor((this.pixels - 2 * TIP.padding) / CHARACTER);
    const line = new RegExp(`.{1,${Math.max(1, Math.min(TIP.characters, room))}}`, "gu");
    const lines = [frame.symbols[0].name, this.tree.describe(frame), this.tree.describeLines(frame)]
      .flatMap((text) => text.match(line) || []);
    const box = addSvg(this.tip, "rect", { rx: 5 });
    lines.forEach((text, index) => {
      addSvg(this.tip, "text", { x: TIP.padding, y: (index + 1) * TIP.line + 2 }, text);
    });
    const width = this.tip.getBBox().width + 2 * TIP.padding;
    const height = lines.length * TIP.line + 12;
    box.setAttribute("width", width);
    box.setAttribute("height", height);
    const left = Math.max(0, Math.min(x + 12, this.pixels - width));
    const top = y + ROW + height <= this.height || y < height + 6 ? y + ROW : y - height - 6;
    this.tip.setAttribute("transform", `translate(${left} ${top})`);
    this.resize(Math.max(this.height, top + height));
  }
}
