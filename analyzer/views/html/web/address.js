// The address holds the whole view, as in #/flames/peak?range=1.2-2.4&search=parse. So a link can
// point at anything that the page shows, and Back undoes a step.
"use strict";
/* global all */
/* exported Address */

const VIEW_KEYS = ["range", "lead", "pid", "tid", "filter", "open", "library", "inverted", "zoom",
  "search", "function"];

function viewOf(hash) {
  const [, path, query] = hash.match(/^#?\/?([^?]*)\??(.*)/);
  const [tab, cost = ""] = path.split("/");
  const parameters = new URLSearchParams(query);
  const view = { tab, cost };
  VIEW_KEYS.forEach((key) => { view[key] = parameters.get(key) || ""; });
  return view;
}

function hashOf(view) {
  const pairs = VIEW_KEYS.filter((key) => view[key]).map((key) => [key, view[key]]);
  const query = String(new URLSearchParams(pairs));
  return `#/${view.tab || "summary"}${view.cost ? "/" + view.cost : ""}${query && "?" + query}`;
}

class Address {
  constructor(show) {
    this.show = show;
    this.targets = new WeakMap();
    this.view = viewOf(location.hash);
    all("a[href^='#']").forEach((link) => {
      const { tab, cost } = viewOf(link.hash);
      this.link(link, { tab, cost });
    });
    window.addEventListener("hashchange", () => this.load(null));
  }

  load(gesture) {
    this.gesture = gesture;
    this.view = viewOf(location.hash);
    this.show(this.view);
    all("a[href^='#']").forEach((link) => this.link(link, this.targets.get(link)));
  }

  // The changes of one gesture, such as typing a word, are one step.
  change(patch, gesture) {
    const hash = hashOf({ ...this.view, ...patch });
    if (hash === hashOf(this.view)) return;
    history[gesture && gesture === this.gesture ? "replaceState" : "pushState"](null, "", hash);
    this.load(gesture);
  }

  // A link keeps what its target does not change, but for what belongs to one list or graph.
  link(link, target) {
    this.targets.set(link, target);
    link.setAttribute("href", hashOf({ ...this.view, open: "", zoom: "", ...target }));
    return link;
  }
}
