// A cost by function, as `reel top` has it. Each name leads to just that function's frames.
"use strict";
/* global addButton, addHtml, formatCounted, formatShare */
/* exported addFunctionTable, addTableNotes */

// Returns the links, by the ids of their functions.
function addFunctionTable(parent, page, { measure, stacks, isFolded }, count, isComplete) {
  const { symbols, emptyId } = page.calls;
  const { self, describe } = page.calls.selfBySymbol(measure, isFolded);
  const totals = stacks.totalsBySymbol();
  // Above and below those that waited, there are only the same few functions in every stack.
  const hasCallers = isComplete && !["off-cpu", "wall"].includes(measure.cost.name);
  const isListed = (id) => self[id] ||
    (hasCallers && id < emptyId && totals[id] && (!isFolded || symbols[id].isOwn));
  const ids = Array.from(symbols.keys()).filter(isListed)
    .sort((left, right) => self[right] - self[left] || totals[right] - totals[left]);
  const links = new Map();
  if (!ids.length) return links;

  addHtml(parent, "h3", {}, `${measure.cost.title} by function`);
  const table = addHtml(addHtml(parent, "div", { class: "card padded" }), "table",
    { class: "functions" });
  const head = addHtml(table, "tr");
  [["Self", ""], ["", "share-cell"], ["With callees", ""], ["Function", "left wide"]]
    .forEach(([title, kind]) => addHtml(head, "th", { class: kind }, title));
  const addRow = (id, lines) => {
    const row = addHtml(table, "tr");
    const share = formatShare(self[id], measure.total);
    addHtml(row, "td", {}, stacks.format(self[id]));
    const bar = addHtml(addHtml(row, "td", { class: "share-cell" }), "span",
      { class: "share", title: share });
    addHtml(bar, "i", { style: `width:${share}` });
    addHtml(row, "td", {}, stacks.format(totals[id]));
    const cell = addHtml(row, "td", { class: "left" });
    const { name, brief = name, module } = symbols[id];
    const link = addHtml(cell, "a", { class: "name", title: name },
      name.length > 80 ? brief : name);
    links.set(id, page.address.link(link,
      { tab: "flames", cost: measure.cost.name, function: String(id), search: "" }));
    link.addEventListener("click", () => window.scrollTo(0, 0));
    if (!name.includes(module)) addHtml(cell, "span", { class: "faint module" }, module);
    if (lines) addHtml(cell, "code", { class: "lines" }, lines);
  };
  const extend = () => {
    const added = ids.slice(links.size, links.size + count);
    describe(added).forEach((lines, index) => addRow(added[index], lines));
    more.textContent = `And ${formatCounted(ids.length - links.size, "more function")}`;
    more.hidden = !isComplete || links.size === ids.length;
  };
  const more = addButton(parent, "", extend, { class: "more" });
  extend();
  return links;
}

// Says what keeps the parent's tables from being those of a plain `reel top`.
function addTableNotes(parent, page, isFolded) {
  if (!parent.querySelector(".functions")) return;
  const note = (text) => addHtml(parent, "p", { class: "faint note" }, text);
  if (isFolded) {
    note("Library frames are folded, so their cost counts for the function that called them. " +
      "Show them for the figures of reel top.");
  }
  if (page.calls.hasInlined) {
    note("Inlined functions have rows of their own here. reel top counts them in their callers, " +
      "unless it is given --symbols lines.");
  }
}
