// Builds elements. Strings only ever become text nodes and attribute values.

/** h("a.pill.fail", {href}, "text", child). Attributes are optional; empty children are skipped. */
function h(selector, ...rest) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  for (const name of classes) if (name) element.classList.add(name);
  return fill(element, rest);
}

function svg(tag, ...rest) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), rest);
}

function fill(element, parts) {
  for (const part of parts.flat(Infinity)) {
    if (!part) continue;
    if (part instanceof Node) element.append(part);
    else if (typeof part === "object") setAttributes(element, part);
    else element.append(visible(String(part)));
  }
  return element;
}

function setAttributes(element, attributes) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value == null) continue;
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name.startsWith("--")) element.style.setProperty(name, value);
    else element.setAttribute(name, value);
  }
}

/** Control characters become their pictures, and direction overrides are spelt out, so that nothing hides. */
function visible(text) {
  return text
    .replace(/[\0-\x08\x0b\x0c\x0e-\x1f]/g, (control) => String.fromCharCode(0x2400 + control.charCodeAt(0)))
    .replace(/[\u202d\u202e]/g, (override) => `\\u${override.charCodeAt(0).toString(16)}`);
}

const unbuiltFolds = new WeakMap();

/** A folded section whose content is built when it is first opened. */
function fold(summary, build, classes = "") {
  const details = h(`details.fold.${classes}`, h("summary", summary), { ontoggle: () => buildFold(details) });
  unbuiltFolds.set(details, build);
  return details;
}

function buildFold(details) {
  const build = unbuiltFolds.get(details);
  if (unbuiltFolds.delete(details)) details.append(h("div.folded", build()));
  return details.lastChild;
}

/** Opens it at once. The toggle event comes too late for code that goes on to measure the page. */
function unfold(details) {
  buildFold(details);
  details.open = true;
  return details;
}

function refill(element, ...parts) {
  element.replaceChildren();
  return fill(element, parts);
}

const button = (classes, onclick, ...content) => h(`button.${classes}`, { type: "button", onclick }, content);
const tag = (label, tone = "") => h(`span.tag.${tone}`, label);
const card = (title, ...content) => h("section.card", h("h2", title), content);

/** A list of the items that are not empty. */
const listOf = (selector, items) =>
  h(
    selector,
    items.filter(Boolean).map((item) => h("li", item)),
  );
const footnotes = (notes) => listOf("ul.footnotes", notes);

/** A table's first rows, and one more whose button gives the rest. */
function inParts(items, row, atOnce) {
  const rest = items.length > atOnce + 1 ? items.slice(atOnce) : [];
  const showRest = (event) => event.target.closest("tr").replaceWith(...rest.map(row));
  const more = rest.length && h("tr", h("th", button("link", showRest, `Show ${count(rest.length, "more row")}`)));
  return [items.slice(0, items.length - rest.length).map(row), more];
}

/** Terms and their values; a term with no value is left out. */
function facts(pairs, classes = "facts") {
  const present = pairs.filter((pair) => pair && pair[1]);
  return h(
    `dl.${classes}`,
    present.map(([term, ...value]) => h("div", h("dt", term), h("dd", value))),
  );
}

const changeCounts = new Map();
const watchers = new WeakMap();

/** Runs `update` now, and again whenever `topic` has changed and the element is on the page. */
function watching(topic, element, update) {
  element.dataset.watches = topic;
  watchers.set(element, { update, seen: changeCounts.get(topic) });
  update(element);
  return element;
}

function changed(topic) {
  changeCounts.set(topic, (changeCounts.get(topic) ?? 0) + 1);
  catchUp(topic);
}

/** Updates the elements that missed a change, as those of a page that was put aside have. */
function catchUp(topic) {
  for (const element of document.querySelectorAll(`[data-watches=${topic}]`)) {
    const watcher = watchers.get(element);
    if (watcher.seen === changeCounts.get(topic)) continue;
    watcher.seen = changeCounts.get(topic);
    watcher.update(element);
  }
}
