// The keyboard. The help overlay is made from the same table, so it cannot fall behind.

const follow = (selector) => document.querySelector(selector)?.click();

const LABEL_SHORTCUTS = [
  ["Label the trial good, bad; again to clear", { g: () => follow("#label-pass"), b: () => follow("#label-fail") }],
  ["Add a note to the trial", { a: () => document.getElementById("note")?.focus({ preventScroll: true }) }],
  ["Next unlabelled trial", { u: goToUnlabelled }],
  ["Save the labels as a file", { s: saveLabels }],
];
const SHORTCUTS = [
  ["Next, previous case or call", { j: () => moveFocus(1), k: () => moveFocus(-1) }],
  ["Open the case, or what the call was sent", { Enter: null }],
  ["Next, previous trial", { "]": () => moveTrial(1), "[": () => moveTrial(-1) }],
  ["Next, previous case, from a trial", { n: () => follow("a[rel=next]"), p: () => follow("a[rel=prev]") }],
  ...(CAN_LABEL ? LABEL_SHORTCUTS : []),
  ["Compare with another trial", { c: () => follow("#compare") }],
  ["Unfold or fold every tool call", { e: toggleTools }],
  ["Raw or rendered text", { r: () => follow("#raw:not([hidden])") }],
  ["Search the cases", { "/": startSearch }],
  ["Back", { Escape: goBack }],
  ["Light or dark", { t: () => follow("#theme") }],
  ["This help", { "?": () => follow("#show-help") }],
];

function moveTrial(by) {
  const { item, trial } = currentRoute();
  const target = item?.trials[item.trials.indexOf(trial) + by];
  if (target) location.hash = linkWithSearch(item, target);
}

function toggleTools() {
  const tools = [...document.querySelectorAll("details.tool-call")];
  const change = tools.some((tool) => !tool.open) ? unfold : (tool) => tool.removeAttribute("open");
  keepingPlace(() => tools.forEach(change));
}

function startSearch() {
  if (IS_SESSION) return;
  if (!document.getElementById("search")) {
    history.pushState(null, "", "#");
    showRoute();
  }
  moveTo(document.getElementById("search"));
}

function goBack() {
  if (currentRoute().versus) follow("#compare");
  else follow(".crumbs a");
}

function onKey(event) {
  const altGraph = event.getModifierState("AltGraph"); // many layouts need it for [ and ]
  if (event.metaKey || ((event.ctrlKey || event.altKey) && !altGraph) || document.querySelector("dialog[open]")) return;
  if (event.target.matches("#search, #note, select")) return onKeyInField(event);
  const action = SHORTCUTS.map(([, keys]) => keys[event.key]).find(Boolean);
  if (!action) return;
  event.preventDefault();
  // A quick key can overtake the change of page that the last one began, and would label the wrong trial.
  if (history.state !== shown.entry) showRoute();
  action();
}

/** Enter ends a search or a note, and Shift and Enter begin a new line of a note. */
function onKeyInField(event) {
  const { target, key } = event;
  const isDone = key === "Enter" && !event.shiftKey && !target.matches("select");
  if (event.isComposing || !(isDone || key === "Escape")) return;
  if (target.id === "note") event.preventDefault();
  target.blur();
  if (isDone && target.id === "search") {
    event.preventDefault();
    moveFocus(1);
  }
}

function startKeys() {
  const entry = ([meaning, keys]) =>
    h(
      "div",
      h(
        "dt",
        Object.keys(keys).map((key) => h("kbd", key)),
      ),
      h("dd", meaning),
    );
  const help = h(
    "dialog",
    { "aria-label": "Keyboard" },
    h("h2", "Keyboard"),
    h("dl", { id: "help-keys" }, SHORTCUTS.map(entry)),
    button("", () => help.close(), "Close"),
  );
  const opener = button(
    "",
    () => help.showModal(),
    { id: "show-help", "aria-haspopup": "dialog" },
    "Keys",
    h("kbd", "?"),
  );
  document.body.append(help);
  document.getElementById("theme").after(opener);
  document.addEventListener("keydown", onKey);
}
