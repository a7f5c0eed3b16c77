// A flame graph with its controls: zoom, search, steps from match to match, and turning it over.
"use strict";
/* global addHtml, addSvg, addButton, matcherOf, BottomUpTree, TopDownTree, FlameDrawing,
   FlameSearch */
/* exported FlameView, addFlameView */

class FlameView {
  // `host` has width(), which gives the pixels to fill, resize(height), and change(patch, gesture).
  // It owns the view's `zoom`, `search`, `function` and `inverted`, and passes them back to show().
  constructor(canvas, group, toolbar, host) {
    this.host = host;
    this.drawing = new FlameDrawing(group, host.resize);
    this.addControls(addHtml(toolbar, "div", { class: "flame-controls" }));
    canvas.setAttribute("tabindex", 0);
    canvas.setAttribute("role", "application");
    canvas.setAttribute("aria-label", "Flame graph: arrow keys move, and Enter zooms");
    canvas.addEventListener("keydown", (event) => event.target === canvas && this.move(event));
    group.addEventListener("click", (event) => {
      this.zoom(this.drawing.frameAt(this.drawing.pointOf(event)));
    });
    group.addEventListener("mousemove", (event) => {
      const point = this.drawing.pointOf(event);
      const frame = this.drawing.frameAt(point);
      if (frame) this.drawing.showTip(frame, point);
      else this.drawing.hideTip();
    });
    group.addEventListener("mouseleave", () => this.drawing.hideTip());
    window.addEventListener("resize", () => host.width() !== this.drawing.pixels && this.draw());
    document.addEventListener("keydown", (event) => this.handleKey(event));
  }

  addControls(bar) {
    const { host } = this;
    this.reset = addButton(bar, "Reset zoom", () => this.zoom(this.tree.root));
    this.turn = addButton(bar, "Upside down", () => {
      host.change({ inverted: this.view.inverted ? "" : "1", zoom: "" });
    }, { title: "Start from the innermost frames, with their callers below" });
    this.status = addHtml(bar, "output");
    this.position = addHtml(bar, "span", { class: "position", "aria-live": "polite" });
    const search = addHtml(bar, "span", { class: "search" });
    this.input = addHtml(search, "input", {
      type: "search", placeholder: "Search: text or /regex/", "aria-label": "Search functions",
    });
    this.steps = [
      addButton(search, "\u2191", () => this.step(-1), { "aria-label": "Previous match" }),
      addButton(search, "\u2193", () => this.step(1), { "aria-label": "Next match" }),
    ];
    this.input.addEventListener("input", () => {
      host.change({ search: this.input.value, function: "" }, "search");
    });
    this.input.addEventListener("keydown", (event) => {
      if (event.key === "Enter") this.step(event.shiftKey ? -1 : 1);
    });
  }

  handleKey(event) {
    const isElsewhere = event.target !== this.input && event.target.matches("input, select");
    if (!this.tree || !this.host.width() || isElsewhere || event.defaultPrevented) return;
    if (event.key === "Escape") {
      this.host.change({ zoom: "", search: "", function: "" });
    } else if (event.key === "/" && event.target !== this.input) {
      event.preventDefault();
      this.input.focus();
    }
  }

  show(stacks, view) {
    const earlier = this.view || {};
    const isNew = !this.tree || stacks !== this.tree.stacks || view.inverted !== earlier.inverted;
    this.view = view;
    if (isNew) this.tree = new (view.inverted ? BottomUpTree : TopDownTree)(stacks);
    if (isNew || view.search !== earlier.search || view.function !== earlier.function) this.find();
    this.focus = this.tree.frameAt(view.zoom);
    this.reset.disabled = !this.focus.parent;
    this.turn.setAttribute("aria-pressed", Boolean(view.inverted));
    this.draw();
  }

  // A chosen function matches only itself, whatever other names contain its own.
  find() {
    const { search = "", function: id } = this.view;
    const chosen = id && this.tree.stacks.symbols[Number(id)];
    const matches = matcherOf(search);
    const test = chosen ? (symbol) => symbol === chosen : (symbol) => matches(symbol.name);
    const text = chosen ? chosen.name : search;
    if (this.input.value !== text) this.input.value = text;
    this.search = chosen || (search && matches) ? new FlameSearch(this.tree, test) : null;
    this.status.textContent = this.search ? this.search.summary
      : matches ? "" : "Not a regular expression";
    this.steps.forEach((button) => { button.disabled = !this.search || this.search.isEmpty; });
    this.position.textContent = "";
    this.match = this.selected = null;
  }

  draw() {
    const pixels = this.host.width();
    if (pixels > 0) this.drawing.draw(this.tree, this.focus, this.search, pixels);
  }

  zoom(frame, gesture) {
    if (frame) this.host.change({ zoom: this.tree.pathOf(frame) }, gesture);
  }

  select(frame) {
    this.selected = frame;
    this.drawing.select(frame);
  }

  // It zooms only as far as it takes to read the match's name.
  step(direction) {
    const frames = this.search ? this.search.list() : [];
    if (!frames.length) return;
    const index = this.match === null ? Math.min(direction, 0) : this.match + direction;
    this.match = (index + frames.length) % frames.length;
    this.position.textContent =
      `${this.match + 1} of ${frames.length}${this.search.hasMore ? "+" : ""}`;
    const frame = frames[this.match];
    if (!this.drawing.hasLabel(frame) || frame.depth < this.focus.depth) {
      let around = frame;
      while (around.parent && around.parent.width <= 8 * frame.width) around = around.parent;
      this.zoom(around, "step");
    }
    this.select(frame);
  }

  move(event) {
    const { drawing } = this;
    const frame = this.selected && drawing.boxOf(this.selected) ? this.selected : this.focus;
    const row = (drawing.rows[frame.depth] || []).map((box) => box.frame);
    const widest = (most, child) => (most && most.width >= child.width ? most : child);
    const moves = {
      ArrowUp: frame.parent,
      ArrowDown: this.tree.childrenOf(frame).filter((child) => drawing.boxOf(child))
        .reduce(widest, null),
      ArrowLeft: row[row.indexOf(frame) - 1],
      ArrowRight: row[row.indexOf(frame) + 1],
      Enter: frame,
    };
    if (!(event.key in moves) || event.altKey || !row.length) return;
    event.preventDefault();
    if (event.key === "Enter") this.zoom(frame);
    this.select(moves[event.key] || frame);
  }
}

// For a page: it adds a toolbar and a canvas that fills the card.
function addFlameView(card, change) {
  const toolbar = addHtml(card, "div", { id: "flame-toolbar" });
  const canvas = addSvg(card, "svg", { id: "flame-canvas" });
  return new FlameView(canvas, addSvg(canvas, "g"), toolbar, {
    width: () => canvas.getBoundingClientRect().width,
    resize: (height) => canvas.setAttribute("height", height),
    change,
  });
}
