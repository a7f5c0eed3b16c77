// Builds the document. Text only ever becomes text nodes and attributes' values.
"use strict";
/* exported all, addSvg, addHtml, addButton */

const all = (selector, parent = document) => Array.from(parent.querySelectorAll(selector));

function addElement(namespace, parent, tag, attributes = {}, text = "") {
  const element = document.createElementNS(namespace, tag);
  Object.entries(attributes).forEach(([name, value]) => element.setAttribute(name, value));
  if (text) element.textContent = text;
  return parent.appendChild(element);
}

const addSvg = addElement.bind(null, "http://www.w3.org/2000/svg");
const addHtml = addElement.bind(null, "http://www.w3.org/1999/xhtml");

function addButton(parent, text, action, attributes = {}) {
  const button = addHtml(parent, "button", { type: "button", ...attributes }, text);
  button.addEventListener("click", action);
  return button;
}
