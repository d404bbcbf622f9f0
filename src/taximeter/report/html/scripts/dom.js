// Builds elements. Strings only ever become text nodes and attribute values.

const LONG_TEXT = 2400;

/** h("a.pill.fail", {href}, "text", child). Attributes are optional; empty children are skipped. */
function h(selector, ...rest) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes.filter(Boolean));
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

/** A folded section whose content is built when it is first opened. */
function fold(summary, build, classes = "") {
  const details = h(`details.fold.${classes}`, h("summary", summary));
  details.addEventListener("toggle", () => details.append(h("div.folded", build())), { once: true });
  return details;
}

/** Text as it was written. A long one shows its beginning until asked. */
function textBlock(text, selector = "div.prose") {
  if (text.length <= LONG_TEXT) return h(selector, { dir: "auto" }, text);
  const showAll = () => block.replaceChildren(visible(text));
  const more = h("button.link", { type: "button", onclick: showAll }, `Show all ${count(text.length, "character")}`);
  const block = h(selector, { dir: "auto" }, text.slice(0, LONG_TEXT * 0.75), "… ", more);
  return block;
}

const codeBlock = (text) => textBlock(text, "pre.code");
const tag = (label, tone = "") => h(`span.tag.${tone}`, label);
const card = (title, ...content) => h("section.card", h("h2", title), content);

/** Terms and their values; a term with no value is left out. */
function facts(pairs, classes = "facts") {
  const present = pairs.filter((pair) => pair && pair[1]);
  return h(
    `dl.${classes}`,
    present.map(([term, ...value]) => h("div", h("dt", term), h("dd", value))),
  );
}

function moveTo(element, block = "center") {
  element.focus({ preventScroll: true });
  element.scrollIntoView({ block });
}
