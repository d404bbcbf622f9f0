// Finds words in what was said, and marks them in the trial that has them.

const MOST_MARKS = 500;
const SNIPPET_REACH = 50;

const wordsOf = (typed) => typed.normalize().split(/\s+/).filter(Boolean);

/** Matches a word in any case, also where JSON wrote its letters as escapes, once or twice over. */
function wordPattern(word) {
  const literal = (text) => text.replace(/[\\^$.*+?()[\]{}|/]/g, "\\$&");
  const unit = (each) => `\\\\{1,4}u${each.charCodeAt(0).toString(16).padStart(4, "0")}`;
  const spellings = (letter) => {
    if (/\w/.test(letter)) return letter;
    const forms = new Set([letter.toLowerCase(), letter.toUpperCase(), letter.normalize("NFD")]);
    const escapes = [...forms].map((form) => form.split("").map(unit).join(""));
    const backslashed = /["/\\]/.test(letter) ? [`\\\\{1,3}${literal(letter)}`] : [];
    return `(?:${[...[...forms].map(literal), ...escapes, ...backslashed].join("|")})`;
  };
  return new RegExp([...word].map(spellings).join(""), "iu");
}

/** One word of a search. It looks at each pooled text once, however many trials hold that text. */
function searchTerm(word) {
  const pattern = wordPattern(word);
  const known = new Map();
  const isInPooled = (index) => known.get(index) ?? known.set(index, pattern.test(pooled(index))).get(index);
  return {
    pattern,
    isInCase: (item) => [item.name, item.explanation, ...item.tags, ...item.diagnosis].some((t) => pattern.test(t)),
    isInTrial: (trial) => searchedTexts(trial).some(isInPooled) || pattern.test(labelOf(trial).note),
  };
}

/** The pooled texts that a trial's page shows, folded or not. What was only sent again is left out. */
function searchedTexts(trial) {
  const inTool = (tool) => [tool.name, tool.arguments, tool.result, tool.original];
  const showsPrompt = (call) => !trial.turns.length && !call.role && call.parent === undefined;
  const inCall = (call) => [
    showsPrompt(call) ? (call.asked ?? []).map((index) => DATA.messages[index].text) : [],
    [call.text, call.reasoning, call.error],
    [...(call.providerTools ?? []), ...(call.tools ?? [])].map(inTool),
  ];
  trial.searched ??= [
    trial.turns.map((turn) => [turn.prompt, turn.reply]),
    trial.calls.map(inCall),
    trial.complaints.map(({ text }) => text),
    trial.checks.map(({ name, reason }) => [name, reason]),
    [trial.traceback, trial.notes],
  ]
    .flat(Infinity)
    .filter(Boolean);
  return trial.searched;
}

/** The first match in a trial, with a few words on each side. */
function matchInBrief(trial, { pattern }) {
  const text = [...searchedTexts(trial).map(pooled), labelOf(trial).note].find((each) => pattern.test(each));
  const { 0: found, index } = pattern.exec(text);
  const [start, end] = [Math.max(index - SNIPPET_REACH, 0), index + found.length];
  const plain = (part) => unescaped(part).replace(/\s+/g, " ");
  return [
    start && "…",
    plain(text.slice(start, index)),
    h("mark", plain(found)),
    plain(text.slice(end, end + SNIPPET_REACH)),
    end + SNIPPET_REACH < text.length && "…",
  ];
}

// The patterns of the words to mark on the page that is shown.
let sought = [];

function seekWords(words) {
  sought = words.map(wordPattern);
}

const isSought = (text) => sought.some((pattern) => pattern.test(text));

/** Opens the folds that hold a sought word, and marks the words. */
function withMatchesShown(page) {
  if (!sought.length) return page;
  for (const details of page.querySelectorAll("details.searched")) {
    if (isSought(buildFold(details).textContent)) details.open = true;
  }
  for (const part of page.querySelectorAll("h1, .checks, .diagnosis, .conversation, .notice")) markMatches(part);
  return page;
}

function markMatches(root) {
  if (!sought.length) return root;
  const anyWord = new RegExp(`(${sought.map(({ source }) => source).join("|")})`, "iu");
  const walker = document.createTreeWalker(root, NodeFilter.SHOW_TEXT);
  const found = [];
  while (found.length < MOST_MARKS && walker.nextNode()) {
    const { data, parentElement } = walker.currentNode;
    // A summary is clipped, and repeats what its fold holds.
    const isSkipped = parentElement.closest("mark, button, .label, summary") && !parentElement.matches(".tool-name");
    if (!isSkipped && anyWord.test(data)) found.push(walker.currentNode);
  }
  for (const node of found) {
    const pieces = node.data.split(anyWord);
    const marked = pieces.slice(0, 2 * MOST_MARKS).map((piece, index) => (index % 2 ? h("mark.found", piece) : piece));
    node.replaceWith(...marked, pieces.slice(2 * MOST_MARKS).join(""));
  }
  return root;
}

function goToMatch() {
  const match = VIEW.querySelector(".conversation mark.found") ?? VIEW.querySelector("mark.found");
  if (!match) return;
  select(match.closest(SELECTABLE));
  if (!isInView(match)) match.scrollIntoView({ block: "center" });
  match.scrollIntoView({ block: "nearest", inline: "nearest" });
}
