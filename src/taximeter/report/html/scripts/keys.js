// The keyboard. The help overlay is made from the same table, so it cannot fall behind.

const follow = (selector) => document.querySelector(selector)?.click();

const SHORTCUTS = [
  ["Next, previous case or call", { j: () => moveFocus(1), k: () => moveFocus(-1) }],
  ["Open the case, or what the call was sent", { Enter: null }],
  ["Next, previous trial", { "]": () => moveTrial(1), "[": () => moveTrial(-1) }],
  ["Next, previous case, from a trial", { n: () => follow("a[rel=next]"), p: () => follow("a[rel=prev]") }],
  ["Compare with another trial", { c: () => follow("#compare") }],
  ["Unfold or fold every tool call", { e: toggleTools }],
  ["Search the cases", { "/": startSearch }],
  ["Back", { Escape: goBack }],
  ["Light or dark", { t: () => follow("#theme") }],
  ["This help", { "?": () => follow("#show-help") }],
];

function moveFocus(by) {
  if (by > 0 && document.activeElement.closest(".case:last-child")) follow(".more:not([hidden])");
  const stops = [...document.querySelectorAll("[data-stop]")].filter((stop) => !stop.closest(".subagent:not([open])"));
  const here = document.activeElement.closest(".case, .step, .versus");
  const position = stops.indexOf(here?.querySelector("[data-stop]") ?? here);
  const target = stops[position < 0 ? 0 : position + by];
  if (target) moveTo(target);
}

function moveTrial(by) {
  const { item, trial } = currentRoute();
  const target = item?.trials[item.trials.indexOf(trial) + by];
  if (target) location.hash = trialLink(item, target);
}

function toggleTools() {
  const tools = [...document.querySelectorAll("details.tool-call")];
  const open = tools.some((tool) => !tool.open);
  for (const tool of tools) tool.open = open;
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
  if (event.target.matches("#search, select")) {
    if (event.target.id === "search" && event.key === "Enter") moveFocus(1);
    if (event.key === "Escape") event.target.blur();
    return;
  }
  const action = SHORTCUTS.map(([, keys]) => keys[event.key]).find(Boolean);
  if (!action) return;
  event.preventDefault();
  action();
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
  document.getElementById("help-keys").append(...SHORTCUTS.map(entry));
  document.getElementById("show-help").addEventListener("click", () => document.getElementById("help").showModal());
  document.addEventListener("keydown", onKey);
}
