// Charts of the ledgers' series, with the markup of those that report_charts.c writes.
"use strict";
/* global addHtml, addSvg, formatValue */
/* exported addChart, addSparkline, seriesOf */

const PLOT = { width: 1000, height: 100 };

// A cost's chart for the rows in scope.
function seriesOf(scope, cost) {
  const { grid } = scope.page;
  const ledger = scope.ledgerOf(cost);
  const { values, isLevel } = ledger.series(cost, scope.includer(ledger));
  const format = (value) => formatValue(cost.unit, Math.round(value));
  if (isLevel) return { title: "live bytes", values, format };
  // The last bucket may be a sliver, whose rate would be wild.
  const rates = values.map((value, bucket) =>
    value * 1e9 / Math.max(grid.timeOf(bucket + 1) - grid.timeOf(bucket), grid.step / 2));
  const unit = cost.name === "cpu" ? "CPUs" : "threads";
  return { title: cost.title, values: rates, format: cost.unit === "nanoseconds"
    ? (value) => `${(value / 1e9).toFixed(2)} ${unit}` : (value) => `${format(value)}/s` };
}

function addSparkline(parent, grid, values) {
  const top = Math.max(...values) || 1;
  const svg = addSvg(parent, "svg", {
    viewBox: `0 0 ${PLOT.width} ${PLOT.height}`, preserveAspectRatio: "none", "aria-hidden": true,
  });
  const levelOf = (value) => (PLOT.height * (1 - value / top)).toFixed(1);
  const steps = Array.from(values, (value, bucket) =>
    `V${levelOf(value)}H${(PLOT.width * grid.shareOf(bucket + 1)).toFixed(1)}`).join("");
  addSvg(svg, "path", { class: "area", d: `M0 ${PLOT.height}${steps}V${PLOT.height}z` });
  addSvg(svg, "path", { class: "line", d: `M0 ${levelOf(values[0])}${steps}` });
  return svg;
}

function addChart(parent, grid, { title, values, format }) {
  const charts = addHtml(parent, "div", {
    class: "charts compact",
    "data-step-share": grid.step / (grid.end - grid.start),
    "data-times": Array.from(values, (_, bucket) => grid.describeLine(bucket)).join("|"),
  });
  const figure = addHtml(charts, "figure", { class: "series-0" });
  const caption = addHtml(addHtml(figure, "figcaption"), "div");
  const top = format(Math.max(...values));
  addHtml(caption, "b", {}, title);
  caption.append(" ");
  addHtml(caption, "span", { class: "faint", "data-values": Array.from(values, format).join("|") },
    `at most ${top}`);
  const plot = addHtml(figure, "div", { class: "plot" });
  addHtml(plot, "span", { style: "top:0%" }, top);
  addHtml(plot, "span", { style: "top:100%" }, format(0));
  const svg = addSparkline(plot, grid, values);
  addSvg(svg, "path", { class: "grid", d: `M0 ${PLOT.height}H${PLOT.width}` });
  // The time axis and the spans with lost events are the same in every chart.
  const [times, unseen] = [".times", ".unseen"].map((part) =>
    document.querySelector(`#timeline ${part}`));
  if (unseen) svg.append(unseen.cloneNode(true));
  if (times) figure.append(times.cloneNode(true));
  return plot;
}
