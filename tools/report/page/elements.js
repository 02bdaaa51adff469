// Builds elements. Strings only ever become text nodes and attribute values, so no name can turn into markup.

// The characters that fit in a row of the middle column.
const ROW_LENGTH = 31;

// Names tend to differ at their ends, so the middle goes.
function shorten(text, longest) {
  const characters = [...text];
  if (characters.length <= longest) return text;
  const head = Math.floor(longest / 4);
  return `${characters.slice(0, head).join("")}…${characters.slice(head + 1 - longest).join("")}`;
}

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  for (const child of children.flat(Infinity)) if (child || child === 0) element.append(child);
  return element;
}

const html = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
const byId = (id) => document.getElementById(id);
const span = (kind, ...children) => html("span", { class: kind }, children);
const note = (...children) => html("p", { class: "muted" }, children);
const link = (kind, item, ...children) => html("a", { href: `#${kind}/${item.index}` }, children);
// Isolated, so that right-to-left text leaves its neighbours in place.
const modelText = (text, longest = Infinity) =>
  html("bdi", { class: "name", dir: "ltr", title: text }, shorten(text, longest));
const bar = (share) => span("bar", html("i", { style: `width: ${(100 * share || 0).toFixed(1)}%` }));

function replace(id, ...children) {
  byId(id).replaceChildren();
  return fill(byId(id), {}, children);
}

const sum = (items, of) => items.reduce((total, item) => total + of(item), 0);
const largest = (items, of) => items.reduce((most, item) => Math.max(most, of(item)), 0);

function groupBy(items, key) {
  const groups = new Map();
  for (const item of items) (groups.get(key(item)) ?? groups.set(key(item), []).get(key(item))).push(item);
  return groups;
}

const formatCount = new Intl.NumberFormat("en-US").format;
const formatChange = (change) => `${change < 0 ? "−" : change > 0 ? "+" : ""}${formatCount(Math.abs(change))}`;
const plural = (count, noun) => `${formatCount(count)} ${noun}${count === 1 ? "" : "s"}`;
const formatTime = (time) => `${time.toFixed(time >= 100 ? 0 : time >= 10 ? 1 : time >= 0.1 ? 2 : 3)} ms`;
const formatShare = (share) => `${(100 * share || 0).toFixed(1)}%`;

function formatBytes(bytes) {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(bytes, 1)) / 10));
  return `${(bytes / 1024 ** power).toFixed(power ? 1 : 0)} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

// Appends an element for each item, a batch at a time as the last one scrolls into view.
function appendLazily(parent, items, render) {
  const batch = 80;
  let count = 0;
  const watcher = new IntersectionObserver((entries) => entries.some((entry) => entry.isIntersecting) && grow());
  function grow() {
    watcher.disconnect();
    for (const end = Math.min(items.length, count + batch); count < end; ++count) parent.append(render(items[count]));
    if (count < items.length) watcher.observe(parent.lastElementChild);
  }
  grow();
  return parent;
}

// A heading that starts with ">" is that of a column of numbers.
function table(headings, items, cellsOf) {
  const style = (column) => (headings[column].startsWith(">") ? { class: "number" } : {});
  const head = html("tr", {}, headings.map((heading, column) => html("th", style(column), heading.replace(">", ""))));
  const row = (item) => html("tr", {}, cellsOf(item).map((cell, column) => html("td", style(column), cell)));
  return html("table", {}, html("thead", {}, head), appendLazily(html("tbody"), items, row));
}

const section = (id, title, ...children) => html("section", { id }, html("h3", {}, title), children);
const figures = (pairs) =>
  html("div", { class: "figures" }, pairs.map(([label, value]) => html("div", {}, html("b", {}, value), label)));

