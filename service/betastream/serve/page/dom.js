// Elements are built node by node and never from markup, so an id stays text whatever it holds.

const isShown = (value) => value !== false && value !== null && value !== undefined;

function filled(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element[name] = value;
    else if (isShown(value)) element.setAttribute(name, value);
  }
  element.append(...children.flat(Infinity).filter((child) => isShown(child) && child !== ""));
  return element;
}

export const html = (tag, attributes, ...children) => filled(document.createElement(tag), attributes, children);
export const svg = (tag, attributes, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const HANDLERS = ["onclick", "oninput", "onchange", "onsubmit", "onkeydown", "onblur", "onpointermove", "onpointerleave"];
const keyOf = (node) => node.getAttribute?.("data-key") ?? null;

// Gives the element this content. It keeps every node that it can, so that a refresh loses no click, focus or selection.
export function show(element, content) {
  const [focused, selection] = [document.activeElement, getSelection()];
  const { anchorNode, anchorOffset, focusNode, focusOffset, isCollapsed } = selection;
  patchChildren(element, html("div", {}, content));
  // A node that moves, or whose text changes, loses both.
  if (focused.isConnected && document.activeElement !== focused) focused.focus({ preventScroll: true });
  if (isCollapsed || !(anchorNode.isConnected && focusNode.isConnected)) return;
  const within = (node, offset) => [node, Math.min(offset, node.length ?? node.childNodes.length)];
  selection.setBaseAndExtent(...within(anchorNode, anchorOffset), ...within(focusNode, focusOffset));
}

// A node with a data-key stays with that key when rows change places.
function patchChildren(shown, wanted) {
  const wantedNodes = [...wanted.childNodes];
  const wantedKeys = new Set(wantedNodes.map(keyOf));
  const byKey = new Map();
  for (const node of [...shown.childNodes].filter((each) => keyOf(each) !== null)) {
    if (wantedKeys.has(keyOf(node))) byKey.set(keyOf(node), node);
    else node.remove();
  }
  let place = shown.firstChild;
  for (const node of wantedNodes) {
    const candidate = keyOf(node) === null ? place : byKey.get(keyOf(node));
    const fits = candidate?.nodeName === node.nodeName && keyOf(candidate) === keyOf(node);
    if (fits) patch(candidate, node);
    if (fits && candidate === place) place = place.nextSibling;
    else if (!fits && place && keyOf(place) === null && keyOf(node) === null) place = replaced(place, node);
    else shown.insertBefore(fits ? candidate : node, place);
  }
  while (place) place = replaced(place);
}

// Returns the node that follows.
function replaced(old, ...nodes) {
  const next = old.nextSibling;
  old.replaceWith(...nodes);
  return next;
}

function patch(shown, wanted) {
  if (shown.nodeType === Node.TEXT_NODE) {
    if (shown.data !== wanted.data) shown.data = wanted.data;
    return;
  }
  for (const { name } of [...shown.attributes]) {
    // keyboard.js gives the links of a table their tabindex.
    if (!wanted.hasAttribute(name) && name !== "tabindex") shown.removeAttribute(name);
  }
  for (const { name, value } of wanted.attributes) {
    if (shown.getAttribute(name) !== value) shown.setAttribute(name, value);
  }
  for (const name of HANDLERS) shown[name] = wanted[name];
  const value = wanted.value;
  patchChildren(shown, wanted);
  // A field with a value attribute follows the address. Any other keeps what was typed.
  if (wanted.matches("input[value], select") && shown.value !== value) shown.value = value;
}
