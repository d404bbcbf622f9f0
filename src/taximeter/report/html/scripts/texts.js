// Text from users, models and tools: rendered or raw, and cut only where a button gives the rest.

const LONG_TEXT = 2400;
const LONG_REPLY = 8000;
const RAW_KEY = "taximeter-raw";

let showsRaw = withStorage((storage) => storage.getItem(RAW_KEY)) === "true";

/** Fills a block with `render(text)`. A long text shows its beginning until asked, or until a search finds it. */
function fillCut(block, text, most, render = (shown) => shown) {
  if (text.length <= most || block.matches(".whole") || isSought(text)) return refill(block, render(text));
  const showAll = () => {
    block.classList.add("whole");
    refill(block, render(text));
  };
  const more = button("link.rest", showAll, `Show all ${count(text.length, "character")}`);
  return refill(block, render(`${text.slice(0, most * 0.75).replace(/[\ud800-\udbff]$/, "")}… `), more);
}

/** Text as it was written. */
const textBlock = (text, selector = "div.prose", most = LONG_TEXT) => fillCut(h(selector, { dir: "auto" }), text, most);
const codeBlock = (text) => textBlock(text, "pre.code");

/** A tool's arguments or result: decoded and indented if it is JSON, unless the raw text is asked for. */
const jsonBlock = (text) =>
  watching("raw", h("pre.code", { dir: "auto" }), (block) =>
    markMatches(fillCut(block, showsRaw ? text : readableJson(text), LONG_TEXT)),
  );

/** What a model or the agent said. */
function replyBlock(text) {
  const rendered = (block) =>
    isJson(text)
      ? fillCut(block, readableJson(text), LONG_REPLY, (shown) => h("pre.code", shown))
      : fillCut(block, text, LONG_REPLY, markdown);
  // A sought word may be in the markup itself, such as a link's address.
  const hidesMatch = (block) => isSought(text) && !isSought(block.textContent);
  return watching("raw", h("div.prose", { dir: "auto" }), (block) => {
    const isRaw = showsRaw || hidesMatch(rendered(block));
    if (isRaw) fillCut(block, text, LONG_REPLY);
    block.classList.toggle("markdown", !isRaw);
    markMatches(block);
  });
}

function startRawSwitch() {
  const toggle = () => {
    showsRaw = !showsRaw;
    withStorage((storage) => storage.setItem(RAW_KEY, showsRaw));
    control.setAttribute("aria-pressed", showsRaw);
    keepingPlace(() => changed("raw"));
  };
  const control = button("", toggle, { id: "raw", "aria-pressed": showsRaw }, "Raw text");
  document.getElementById("theme").before(control);
}
