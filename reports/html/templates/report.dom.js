// Builds elements. Strings only ever become text nodes or attribute values, never markup.

const find = (selector) => document.querySelector(selector);

function filled(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value !== false) element.setAttribute(name, value);
  }
  for (const child of children.flat(Infinity)) if (child) element.append(child);
  return element;
}

const html = (tag, attributes = {}, ...children) => filled(document.createElement(tag), attributes, children);

const svg = (tag, attributes = {}, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const quiet = (text) => html("span", { class: "quiet" }, text);

const aside = (text) => html("p", { class: "quiet" }, text);
const block = (text, kind = false) => text && html("pre", { class: kind }, text);
// No term is looked for in these two.
const literal = (text) => html("span", { class: "literal" }, text);
const code = (text) => html("code", { class: "literal" }, text);
const paragraph = (...content) => html("p", {}, content);
const section = (title, ...content) => html("section", {}, html("h3", {}, title), content);
const definitions = (pairs) =>
  pairs.filter(([, value]) => value).map(([name, value]) => [html("dt", {}, name), html("dd", {}, value)]);

// Fills `list` with the first few items, and a button that adds more.
function fillGradually(list, items, draw, first, step = items.length) {
  filled(list, {}, items.slice(0, first).map(draw));
  const rest = items.slice(first);
  if (!rest.length) return list;
  const words = rest.length > step ? `Show ${step} more of ${countText(rest.length)}` : `Show ${countText(rest.length)} more`;
  const more = html("li", { class: "more" }, html("button", { type: "button", class: "link" }, words));
  more.firstChild.addEventListener("click", () => {
    const at = list.children.length - 1;
    more.remove();
    explainTerms(fillGradually(list, rest, draw, step, step));
    filled(list.children[at], { tabindex: -1 }, []).focus();
  });
  return filled(list, {}, [more]);
}

const countText = (count) => count.toLocaleString("en-US");

const counted = (count, noun) => `${countText(count)} ${noun}${count === 1 ? "" : "s"}`;

const ulpText = (ulps) =>
  ulps >= 1e6 || (ulps > 0 && ulps < 0.001)
    ? ulps.toExponential(1).replace("+", "")
    : ulps.toLocaleString("en-US", { maximumSignificantDigits: 3 });
