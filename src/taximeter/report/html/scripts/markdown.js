// Markdown as models write it, built as DOM nodes. HTML stays text, no image is loaded, and a link must be safe.

const DEEPEST_MARKDOWN = 12;
const FENCE = /^( {0,3})(`{3,}(?!.*`)|~{3,})/;
const HEADING = /^ {0,3}(#{1,6})[ \t]+(.*)/;
const RULE = /^ {0,3}([-*_])(?: *\1){2,} *$/;
const QUOTE = /^ {0,3}> ?/;
const LIST_ITEM = /^( *)([-*+•]|\d{1,9}[.)])( +|$)/;
const SAFE_ADDRESS = /^(?:https?:\/\/|mailto:)[^\s\0-\x1f]+$/i;
// Every span has a longest length, so that a text full of openers that never close takes linear time.
const INLINE = new RegExp(
  [
    /\\(?<escaped>[!-/:-@[-`{-~])/,
    /(?<!`)(?<ticks>`{1,5})(?!`)(?<code>.{1,1000}?)(?<!`)\k<ticks>(?!`)/,
    /(?<image>!?)\[(?<label>(?:[^[\]]|\[[^[\]]{0,100}\]){0,300})\]\((?<target>(?:[^()\s]|\([^()\s]{0,100}\)){1,2000})(?: "[^"]{0,300}")?\)/,
    /<(?<bracketed>(?:https?:\/\/|mailto:)[^\s<>]{1,2000})>/,
    /(?<![\w"'=])(?<bare>https?:\/\/[^\s<>"`]{0,2000}[^\s<>"'`.,;:!?)\]*_])/,
    /(?<![\d*])(?<stars>\*{1,3})(?![\s*])(?<starred>.{1,1000}?)(?<![\s\\])(?<!(?<!\*[^*]{1,200})\*)\k<stars>(?![*\d])/,
    /(?<![\p{L}\p{N}_])(?<bars>_{1,3})(?![\s_])(?<barred>.{1,1000}?)(?<![\s_])\k<bars>(?![\p{L}\p{N}_])/u,
    /~~(?![\s~])(?<struck>.{1,1000}?)~~/,
  ]
    .map(({ source }) => source)
    .join("|"),
  "gsu",
);

const markdown = (text) => markdownBlocks(text.split(/\r\n?|\n/), 0);
const indentOf = (line) => line.length - line.trimStart().length;

function markdownBlocks(lines, depth) {
  if (depth > DEEPEST_MARKDOWN) return h("p", lines.join("\n"));
  const blocks = [];
  for (let at = 0; at < lines.length;) {
    const [block, next] = lines[at].trim() ? (blockReader(lines, at) ?? paragraph)(lines, at, depth) : [null, at + 1];
    blocks.push(block);
    at = next;
  }
  return blocks;
}

/** The function that reads the block which starts at this line. Each returns its element and the line after it. */
function blockReader(lines, at) {
  const line = lines[at];
  if (FENCE.test(line)) return fencedCode;
  if (HEADING.test(line)) return markdownHeading;
  if (line.length < 200 && RULE.test(line)) return () => [h("hr"), at + 1];
  if (QUOTE.test(line)) return quotation;
  if (LIST_ITEM.test(line)) return markdownList;
  return startsTable(line, lines[at + 1]) ? markdownTable : null;
}

/** The first line from `at` on that is not one of those wanted. */
function endOfLines(lines, at, isWanted) {
  while (at < lines.length && isWanted(lines[at], at)) at += 1;
  return at;
}

function paragraph(lines, at) {
  const end = endOfLines(lines, at + 1, (line, index) => line.trim() && !blockReader(lines, index));
  return [h("p", inline(lines.slice(at, end).join("\n"))), end];
}

function fencedCode(lines, at) {
  const [, indent, fence] = FENCE.exec(lines[at]);
  const end = endOfLines(lines, at + 1, (line) => !(line.trim().startsWith(fence) && /^[`~]+$/.test(line.trim())));
  const code = lines.slice(at + 1, end).map((line) => line.slice(Math.min(indent.length, indentOf(line))));
  return [h("pre.code", h("code", code.join("\n"))), end + 1];
}

/** A reply's headings rank below the page's own. */
function markdownHeading(lines, at) {
  const [, level, text] = HEADING.exec(lines[at]);
  return [h(`h${Math.min(level.length + 2, 6)}`, inline(text.replace(/ #{1,6}$/, ""))), at + 1];
}

function quotation(lines, at, depth) {
  const end = endOfLines(lines, at, (line) => QUOTE.test(line));
  const inner = lines.slice(at, end).map((line) => line.replace(QUOTE, ""));
  return [h("blockquote", markdownBlocks(inner, depth + 1)), end];
}

function markdownList(lines, at, depth) {
  const [, indent, first] = LIST_ITEM.exec(lines[at]);
  const isNumbered = (marker) => /\d/.test(marker);
  const isInside = (line) => !line.trim() || indentOf(line) > indent.length + 1;
  const list = h(isNumbered(first) ? "ol" : "ul");
  for (let item; (item = LIST_ITEM.exec(lines[at] ?? "")) && isNumbered(item[2]) === isNumbered(first);) {
    const end = endOfLines(lines, at + 1, isInside);
    const rest = lines.slice(at + 1, end).map((line) => line.slice(Math.min(item[0].length, indentOf(line))));
    const opening = lines[at].slice(item[0].length).replace(/^\[([ x])\] /i, (_, box) => (box === " " ? "☐ " : "☑ "));
    // Each item keeps the number that the model gave it.
    const value = isNumbered(first) ? parseInt(item[2], 10) : null;
    list.append(h("li", { value }, markdownBlocks([opening, ...rest], depth + 1)));
    at = end;
  }
  return [list, at];
}

const tableCells = (line) =>
  line
    .trim()
    .replace(/^\||(?<!\\)\|$/g, "")
    .split(/(?<!\\)\|/)
    .map((cell) => cell.trim().replaceAll("\\|", "|"));

const startsTable = (line, next) =>
  line.includes("|") && next?.includes("|") && tableCells(next).every((cell) => /^:?-+:?$/.test(cell));

function markdownTable(lines, at) {
  const end = endOfLines(lines, at + 2, (line) => line.includes("|"));
  const sides = tableCells(lines[at + 1]).map((cell) => cell.endsWith(":") && (cell[0] === ":" ? "centre" : "right"));
  const row = (line, kind) =>
    h(
      "tr",
      tableCells(line).map((cell, index) => h(`${kind}.${sides[index] || ""}`, inline(cell))),
    );
  const body = lines.slice(at + 2, end).map((line) => row(line, "td"));
  return [h("div.table", h("table", h("thead", row(lines[at], "th")), h("tbody", body))), end];
}

function inline(text, depth = 0) {
  if (depth > DEEPEST_MARKDOWN) return text;
  const parts = [];
  let at = 0;
  for (const match of text.matchAll(INLINE)) {
    parts.push(text.slice(at, match.index), inlineSpan(match, depth + 1));
    at = match.index + match[0].length;
  }
  return [...parts, text.slice(at)];
}

function inlineSpan({ 0: written, groups }, depth) {
  const { escaped, code, image, label, target, bracketed, bare, stars, starred, bars, barred, struck } = groups;
  if (escaped) return escaped;
  if (code) return h("code", code);
  if (struck) return h("del", inline(struck, depth));
  if (stars || bars) {
    const [strength, inner] = [(stars ?? bars).length, inline(starred ?? barred, depth)];
    return strength === 2 ? h("strong", inner) : h("em", strength === 1 ? inner : h("strong", inner));
  }
  const address = target ?? bracketed ?? bare;
  // An image's address is where a prompt injection puts what it steals, so it is shown whole.
  if (image) return h("span.unloaded", `Image, not loaded: ${label} `, h("code", address));
  if (!SAFE_ADDRESS.test(address)) return written;
  const link = { href: address, title: address, target: "_blank", rel: "noopener noreferrer" };
  const isPlain = !label || /:\/\/|\]\(/.test(label); // a label that poses as another address is shown with the real one
  return h("a", link, isPlain ? (label && label !== address ? written : address) : inline(label, depth));
}
