// Starts the page, and shows whatever the address names.

const THEME_KEY = "taximeter-theme";
const VIEW = document.getElementById("view");

// The overview is built once, so that its search, filters and place survive a visit to a trial.
const home = { page: null, scroll: 0, focus: null };

function showRoute() {
  const route = currentRoute();
  if (home.page?.isConnected) Object.assign(home, { scroll: scrollY, focus: document.activeElement });
  document.title = visible(dotted(!IS_SESSION && route.item?.name, RUN.suite, "taximeter"));
  const page = pageFor(route);
  const missing = route.missing && h("p.notice.error.missing", `This run has no case named “${route.missing}”.`);
  VIEW.replaceChildren(...[missing, page].filter(Boolean));
  const returning = page === home.page && !missing;
  ((returning && home.focus) || VIEW).focus({ preventScroll: true });
  scrollTo(0, returning ? home.scroll : 0);
  if (route.call) goToCall(route.call);
}

function pageFor(route) {
  if (route.otherCalls) return otherCallsPage();
  if (IS_SESSION) return sessionPage(route.trial ?? { turns: [], complaints: [], calls: [] });
  if (route.item) return trialPage(route);
  home.page ??= overview();
  return home.page;
}

/** Storage may be forbidden, as in a sandboxed frame; the choice then lasts until the page is closed. */
function withStorage(use) {
  try {
    return use(localStorage);
  } catch {
    return null;
  }
}

function startTheme() {
  const button = document.getElementById("theme");
  const system = matchMedia("(prefers-color-scheme: dark)");
  let chosen = withStorage((storage) => storage.getItem(THEME_KEY));
  const isDark = () => (chosen ? chosen === "dark" : system.matches);
  const apply = () => {
    document.documentElement.dataset.theme = isDark() ? "dark" : "light";
    button.textContent = isDark() ? "Light" : "Dark";
  };
  button.addEventListener("click", () => {
    chosen = isDark() ? "light" : "dark";
    withStorage((storage) => storage.setItem(THEME_KEY, chosen));
    apply();
  });
  system.addEventListener("change", apply);
  apply();
}

fill(document.getElementById("run-name"), [
  h("b", RUN.suite),
  " ",
  h("span.quiet", dotted(`${RUN.kind} ${RUN.id}`, moment(RUN.startedAt))),
]);
history.scrollRestoration = "manual";
addEventListener("hashchange", showRoute);
startTheme();
startKeys();
showRoute();
