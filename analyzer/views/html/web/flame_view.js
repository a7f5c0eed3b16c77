// Draws a FlameTree into an SVG group, with zoom and search. All frames of a colour are one path,
// so the document stays small however many there are. Names only ever become text nodes.
"use strict";
/* exported FlameView */

const ROW = 20;
const CHARACTER = 7;
const TIP = { line: 16, padding: 8, lines: 4, characters: 90 };

function addElement(namespace, parent, tag, attributes, text) {
  const element = document.createElementNS(namespace, tag);
  Object.entries(attributes).forEach(([name, value]) => element.setAttribute(name, value));
  if (text) element.textContent = text;
  return parent.appendChild(element);
}

const addSvg = addElement.bind(null, "http://www.w3.org/2000/svg");
const addHtml = addElement.bind(null, "http://www.w3.org/1999/xhtml");

function shorten(text, characters) {
  return text.length <= characters ? text : text.slice(0, characters - 1) + "\u2026";
}

class FlameView {
  // `page` has width(), which gives the pixels to fill, and resize(height).
  constructor(group, toolbar, page) {
    this.group = group;
    this.page = page;
    this.addControls(addHtml(toolbar, "div", { class: "flame-controls" }));
    group.addEventListener("click", (event) => this.zoom(this.frameAt(event)));
    group.addEventListener("mousemove", (event) => this.showTip(event));
    group.addEventListener("mouseleave", () => this.tip.replaceChildren());
    window.addEventListener("resize", () => this.draw());
    document.addEventListener("keydown", (event) => this.handleKey(event));
  }

  addControls(bar) {
    this.status = addHtml(bar, "output", {});
    this.reset = addHtml(bar, "button", { type: "button" }, "Reset zoom");
    this.input = addHtml(bar, "input", {
      type: "search", placeholder: "Search: text or /regex/", "aria-label": "Search functions",
    });
    this.reset.addEventListener("click", () => this.zoom(0));
    this.input.addEventListener("input", () => this.search(this.input.value));
  }

  handleKey(event) {
    if (!this.page.width()) return;
    if (event.key === "Escape") {
      this.focus = 0;
      this.search("");
    } else if (event.key === "/" && event.target !== this.input) {
      event.preventDefault();
      this.input.focus();
    }
  }

  show(tree) {
    this.tree = tree;
    this.focus = 0;
    this.group.setAttribute("class", `flame ${tree.measure.palette}`);
    this.search(this.input.value);
  }

  search(query) {
    this.input.value = query;
    this.found = query ? this.tree.search(query) : null;
    this.status.textContent = query ? this.found.summary : "";
    this.draw();
  }

  zoom(frame) {
    if (frame === undefined) return;
    this.focus = frame;
    this.draw();
  }

  draw() {
    this.width = this.page.width();
    if (this.width <= 0) return;
    const { frames } = this.tree;
    const paths = new Map();
    this.rows = [];
    this.group.replaceChildren();
    const shapes = addSvg(this.group, "g", {});
    this.tree.layOut(this.focus, this.width, (frame, left, width) => {
      const depth = frames.depths[frame];
      const matches = this.found && this.found.matches(frame);
      const faded = this.found || depth < frames.depths[this.focus];
      const kind = matches ? "match" : frames.colours[frame] + (faded ? " faded" : "");
      const drawn = (width > 2 ? width - 1 : width).toFixed(1);
      const outline = `M${left.toFixed(1)} ${depth * ROW}h${drawn}v${ROW - 1}h-${drawn}z`;
      paths.set(kind, (paths.get(kind) || "") + outline);
      (this.rows[depth] = this.rows[depth] || []).push({ frame, left, width });
      if (width < 4 * CHARACTER) return;
      const label = shorten(frames.name(frame), Math.floor(width / CHARACTER) - 1);
      addSvg(this.group, "text", { x: left + 4, y: depth * ROW + 14 }, label);
    });
    paths.forEach((outlines, kind) => addSvg(shapes, "path", { class: kind, d: outlines }));
    this.tip = addSvg(this.group, "g", { class: "tip" });
    this.reset.disabled = !this.focus;
    this.height = Math.max(this.rows.length, TIP.lines + 2) * ROW;
    this.page.resize(this.height);
  }

  pointOf(event) {
    const point = new DOMPoint(event.clientX, event.clientY);
    return point.matrixTransform(this.group.getScreenCTM().inverse());
  }

  frameAt(event) {
    const { x, y } = this.pointOf(event);
    const row = this.rows[Math.floor(y / ROW)] || [];
    const box = row.find(({ left, width }) => x >= left && x < left + Math.max(width, 1));
    return box && box.frame;
  }

  showTip(event) {
    this.tip.replaceChildren();
    const frame = this.frameAt(event);
    if (frame === undefined) return;
    const name = shorten(this.tree.frames.name(frame), TIP.lines * TIP.characters);
    const lines = name.match(new RegExp(`.{1,${TIP.characters}}`, "gu")) || [];
    const box = addSvg(this.tip, "rect", { rx: 5 });
    [...lines, this.tree.describe(frame)].forEach((line, index) => {
      addSvg(this.tip, "text", { x: TIP.padding, y: (index + 1) * TIP.line + 2 }, line);
    });
    const width = this.tip.getBBox().width + 2 * TIP.padding;
    const height = (lines.length + 1) * TIP.line + 12;
    box.setAttribute("width", width);
    box.setAttribute("height", height);
    const { x, y } = this.pointOf(event);
    const left = Math.max(0, Math.min(x + 12, this.width - width));
    const top = Math.max(0, y + ROW + height <= this.height ? y + ROW : y - height - 6);
    this.tip.setAttribute("transform", `translate(${left} ${top})`);
  }
}
