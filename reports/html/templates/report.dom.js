// Builds elements. Strings only ever become text nodes or attribute values, never markup.

const find = (selector) => document.querySelector(selector);

function filled(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value !== false) element.setAttribute(name, value);
  }
  for (const child of children.flat(2)) if (child) element.append(child);
  return element;
}

const html = (tag, attributes = {}, ...children) => filled(document.createElement(tag), attributes, children);

const svg = (tag, attributes = {}, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const quiet = (text) => html("span", { class: "quiet" }, text);

const countText = (count) => count.toLocaleString("en-US");

const ulpText = (ulps) =>
  ulps >= 1e6 || (ulps > 0 && ulps < 0.001)
    ? ulps.toExponential(1).replace("+", "")
    : ulps.toLocaleString("en-US", { maximumSignificantDigits: 3 });
