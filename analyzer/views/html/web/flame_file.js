// Replaces the fixed drawing of an SVG file with a live one that fills the window.
"use strict";
/* global addSvg, parseSafely, readStacks, FlameView */

{
  const MARGIN = 16;
  const TOOLBAR = 38;
  const group = document.getElementById("graph");
  const root = group.ownerSVGElement;
  const top = Number(group.dataset.top);
  root.removeAttribute("viewBox");
  root.setAttribute("width", "100%");
  // A scroll bar that came and went would change the width under the drawing.
  root.style.overflowY = "scroll";
  group.setAttribute("transform", `translate(${MARGIN} ${top + TOOLBAR})`);
  const toolbar = addSvg(root, "foreignObject", { y: top, width: "100%", height: TOOLBAR });
  const stacks = readStacks(parseSafely(document.getElementById("flame-data").textContent));
  const flames = new FlameView(group, group, toolbar, {
    width: () => root.getBoundingClientRect().width - 2 * MARGIN,
    resize: (height) => root.setAttribute("height", top + TOOLBAR + height + MARGIN),
    change: (patch) => flames.show(stacks, { ...flames.view, ...patch }),
  });
  flames.show(stacks, {});
}
