// What every page starts from: its data, the element to fill, the masthead and the theme.

const DATA = JSON.parse(document.getElementById("data").textContent);
const VIEW = document.getElementById("view");
const THEME_KEY = "taximeter-theme";

/** Says in the masthead and the tab what the page is about. */
function namePage(name, ...details) {
  refill(document.getElementById("run-name"), h("b", name), " ", h("span.quiet", dotted(...details)));
  document.title = visible(dotted(name, "taximeter"));
}

/** The first card of a page. `tone` colours it, and gives it a seal if it is a verdict. */
function banner({ title, tally, tone = "plain" }, figures) {
  const seal = VERDICTS[tone] && h("span.seal", { "aria-hidden": "true" }, VERDICTS[tone].sign);
  const headline = h("div.headline", seal, h("div", h("h1", title), h("p", tally)));
  return h(`section.card.banner.${tone}`, headline, figures && facts(figures, "figures"));
}

const notesNotice = (notes) => notes.length && listOf("ul.notice.notes", notes);

/** Null where storage is forbidden or full, as in a sandboxed frame. */
function withStorage(use) {
  try {
    return use(localStorage);
  } catch {
    return null;
  }
}

function startTheme() {
  const toggle = document.getElementById("theme");
  const system = matchMedia("(prefers-color-scheme: dark)");
  let chosen = withStorage((storage) => storage.getItem(THEME_KEY));
  const isDark = () => (chosen ? chosen === "dark" : system.matches);
  const apply = () => {
    document.documentElement.dataset.theme = isDark() ? "dark" : "light";
    toggle.textContent = isDark() ? "Light" : "Dark";
  };
  toggle.addEventListener("click", () => {
    chosen = isDark() ? "light" : "dark";
    withStorage((storage) => storage.setItem(THEME_KEY, chosen));
    apply();
  });
  system.addEventListener("change", apply);
  apply();
}

VIEW.replaceChildren();
startTheme();
