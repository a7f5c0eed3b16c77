// What an opened finding shows: its verdict, growth, classes, holders and stacks; and its text.
"use strict";
/* global addButton, addChart, addHtml, formatCounted, formatValue */
/* exported FindingDetails */

const STACKS_SHOWN = 3;
const MORE_STACKS = 20;
const HOLDERS_SHOWN = 4;

const formatSize = (bytes) => formatValue("bytes", bytes);

function remarksOn({ place, guessed, times }) {
  return [place.place, place.inlined && "(inlined)", guessed && "(guessed)"].filter(Boolean)
    .join(" ") + (times > 1 ? `, ${times} times` : "");
}

// Unlike the clipboard's own interface, this also works on a page that is served without TLS.
function copyText(text) {
  document.addEventListener("copy", (event) => {
    event.clipboardData.setData("text/plain", text);
    event.preventDefault();
  }, { once: true });
  return document.execCommand("copy");
}

class FindingDetails {
  // `item` is one of a FindingList's.
  constructor(scope, measure, item) {
    Object.assign(this, { scope, measure, item, page: scope.page, finding: item.finding });
    const { values, counts, ledger } = measure;
    this.rows = [];
    for (let row = 0; row < values.length; row++) {
      if (ledger.findings[row] === item.id && (values[row] || counts[row])) this.rows.push(row);
    }
    this.rows.sort((left, right) => values[right] - values[left]);
  }

  describeAmount(value, count) {
    const { estimated, noun } = this.measure;
    return `${estimated ? "about " : ""}${formatSize(value)} in ${formatCounted(count, noun)}`;
  }

  // Trends and scans are of the whole recording, whatever the scope.
  sentences() {
    const { size, reason, scan, parts, state } = this.finding;
    const isOwnFigure = !this.scope.isNarrowed && this.measure.cost.name === "leaked";
    const whole = !state ? "None of its blocks is among the leaks of the whole recording"
      : `${isOwnFigure ? "" : "The whole recording leaves "}${size}: ${reason}`;
    const here = `${this.describeAmount(this.item.value, this.item.count)}, ` +
      `from ${formatCounted(this.rows.length, "site")}`;
    return [!isOwnFigure && here, whole, [scan, parts].filter(Boolean).join("; ")].filter(Boolean);
  }

  describeSite(row) {
    const { values, counts, ledger } = this.measure;
    const { pid, name } = ledger.imageOf(row);
    const process = pid && !this.page.bar.processes.hidden ? `, pid ${pid} ${name}` : "";
    return this.describeAmount(values[row], counts[row]) + process;
  }

  // The paths that lead to its recorded blocks, as [path, bytes] with the most first.
  holders() {
    const { facts: { placements, holders }, heap } = this.page;
    const includes = this.scope.includer(heap);
    const sums = new Map();
    placements.filter(({ row }) => heap.findings[row] === this.item.id && includes(row))
      .forEach(({ holder, bytes }) => {
        const { path } = holders[holder];
        sums.set(path, (sums.get(path) || 0) + bytes);
      });
    return [...sums].sort((left, right) => right[1] - left[1]).slice(0, HOLDERS_SHOWN);
  }

  classes() {
    const classes = this.finding.classes || {};
    const words = classes.indirect ? { lost: "lost directly", indirect: "lost indirectly" } : {};
    return Object.entries(classes).filter(([, bytes]) => bytes).map(([name, bytes]) =>
      ({ name, bytes, text: `${formatSize(bytes)} ${words[name] || name}` }));
  }

  text() {
    const { item: { title, state }, finding, scope, rows } = this;
    const frames = this.page.calls.framesOf(rows.length ? this.measure.ledger.calls[rows[0]]
      : finding.call);
    const indent = (lines) => lines.filter(Boolean).map((line) => `  ${line}`);
    return [
      [title.name, title.place, state].filter(Boolean).join("  "),
      ...indent([...this.sentences(), finding.callers,
        this.classes().map(({ text }) => text).join(", "),
        ...this.holders().map(([path, bytes]) => `${formatSize(bytes)} in ${path}`),
        rows.length ? `Largest stack, ${this.describeSite(rows[0])}:` : "Largest stack:"]),
      ...indent(indent(frames.map((frame) => `${frame.place.name} ${remarksOn(frame)}`))),
      ["Recording: " + document.querySelector("header p").textContent, scope.describe()]
        .filter(Boolean).join("; "),
      this.page.commandFor(this.measure.cost).join(" "),
    ].join("\n") + "\n";
  }

  addScan(parent) {
    if (!this.classes().length) return;
    const part = addHtml(parent, "div", { class: "scan" });
    const bar = addHtml(part, "div", { class: "stacked" });
    const keys = addHtml(part, "div", { class: "classes" });
    this.classes().forEach(({ name, bytes, text }) => {
      addHtml(bar, "i", { class: name, style: `flex:${bytes}` });
      addHtml(keys, "span", { class: `key ${name}` }, text);
    });
    const list = addHtml(part, "ul", { class: "holders" });
    this.holders().forEach(([path, bytes]) => {
      const line = addHtml(list, "li");
      addHtml(line, "b", {}, formatSize(bytes));
      addHtml(line, "code", {}, ` ${path}`);
    });
  }

  addFrame(list, frame) {
    const { place } = frame;
    const symbol = this.page.calls.symbols[place.function] || place;
    const kind = place === this.item.title ? "title" : place.library ? "library" : "";
    const line = addHtml(list, "li", { title: symbol.name, class: kind }, `${place.name} `);
    addHtml(line, "span", { title: place.file || symbol.path || "" }, remarksOn(frame));
    return line;
  }

  // A run of library frames is one line, until it is asked for.
  addStack(parent, call) {
    const list = addHtml(parent, "ol");
    const frames = this.page.calls.framesOf(call);
    const folds = ({ place }) => place.library && place !== this.item.title;
    for (let start = 0, end; start < frames.length; start = end) {
      end = start + 1;
      if (!folds(frames[start])) {
        this.addFrame(list, frames[start]);
        continue;
      }
      while (end < frames.length && folds(frames[end])) end++;
      const run = frames.slice(start, end);
      const fold = addHtml(list, "li", { class: "fold" });
      const lines = run.map((frame) => Object.assign(this.addFrame(list, frame), { hidden: true }));
      const button = addButton(fold, formatCounted(run.length, "library frame"), () => {
        lines.forEach((line) => { line.hidden = !line.hidden; });
        button.setAttribute("aria-expanded", !lines[0].hidden);
      }, { "aria-expanded": false });
      addHtml(fold, "span", {}, run[run.length - 1].place.name);
    }
  }

  addStacks(parent) {
    const stacks = addHtml(parent, "div", { class: "stacks" });
    if (!this.rows.length) this.addStack(stacks, this.finding.call);
    let shown = 0;
    const extend = (count) => {
      this.rows.slice(shown, shown += count).forEach((row) => {
        addHtml(stacks, "p", {}, this.describeSite(row));
        this.addStack(stacks, this.measure.ledger.calls[row]);
      });
      more.textContent = `And ${formatCounted(this.rows.length - shown, "more site")}`;
      more.hidden = shown >= this.rows.length;
    };
    const more = addButton(parent, "", () => extend(MORE_STACKS), { class: "more" });
    extend(STACKS_SHOWN);
  }

  addTo(parent) {
    const { page, item } = this;
    const body = addHtml(parent, "div", { class: "body" });
    const actions = addHtml(body, "div", { class: "actions" });
    const copy = addButton(actions, "Copy as text", () => {
      copy.textContent = copyText(this.text()) ? "Copied" : "The browser refused to copy";
    }, { "aria-live": "polite" });
    page.address.link(addHtml(actions, "a", {}, "In the flame graph"), {
      tab: "flames", cost: item.freed ? "growing" : this.measure.cost.name, search: "",
      function: item.title.function === undefined ? "" : String(item.title.function),
      library: item.title.library ? "shown" : "",
    });
    this.sentences().forEach((text) => addHtml(body, "p", { class: "reason" }, text));
    page.chooser.attach(addChart(body, page.grid,
      { title: "live from here", values: item.levels, format: formatSize }), () => item.levels);
    this.addScan(body);
    this.addStacks(body);
  }
}
