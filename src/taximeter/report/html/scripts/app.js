// Starts the page, and shows whatever the address names.

const PAGES_KEPT = 12;
const HOME = "home";

// Recent pages are kept as the reader left them, with their folds open. The overview is kept for good.
const visits = new Map();
// Where each entry of the browser's history was scrolled to, since several may show one page.
const entryScrolls = new Map();
const shown = { visit: null, entry: null };

function showRoute() {
  if (shown.visit) {
    Object.assign(shown.visit, { scroll: scrollY, focus: document.activeElement });
    entryScrolls.set(shown.entry, scrollY);
  }
  const route = currentRoute();
  if (!history.state) history.replaceState(Math.random(), "");
  seekWords(route.words);
  const visit = visitFor(route);
  Object.assign(shown, { visit, entry: history.state });
  document.title = visible(dotted(!IS_SESSION && route.item?.name, RUN_NAME, "taximeter"));
  refill(VIEW, route.missing && h("p.notice.error.missing", { role: "alert" }, route.missing), visit.page);
  for (const topic of changeCounts.keys()) catchUp(topic);
  document.getElementById("raw").hidden = !visit.page.querySelector(".conversation, .comparison");
  takePlace(visit, route);
}

/** The way back leads to where the reader was. A new link leads to what it names. */
function takePlace(visit, route) {
  const returning = entryScrolls.has(shown.entry);
  const resumed = !route.missing && "scroll" in visit && (returning || !(route.call || route.words.length));
  VIEW.focus({ preventScroll: true });
  markSelected(route.call && callElement(route.call));
  if (resumed) {
    if (VIEW.contains(visit.focus)) visit.focus.focus({ preventScroll: true });
    return scrollTo(0, entryScrolls.get(shown.entry) ?? visit.scroll);
  }
  // A case may have more trials than its heading has room for.
  VIEW.querySelector(".marks [aria-current]")?.scrollIntoView({ block: "nearest" });
  scrollTo(0, 0);
  if (route.missing) return;
  if (route.call) goToCall(route.call);
  else if (route.versus) goToDifference();
  else goToMatch();
}

function visitFor(route) {
  const { otherCalls, item, trial, versus, words } = route;
  const key = otherCalls || item ? JSON.stringify([otherCalls, item?.key, trial?.number, versus?.number, words]) : HOME;
  const visit = visits.get(key) ?? { page: withMatchesShown(pageFor(route)) };
  visits.delete(key);
  visits.set(key, visit);
  if (visits.size > PAGES_KEPT) visits.delete([...visits.keys()].find((each) => each !== HOME));
  return visit;
}

function pageFor(route) {
  if (route.otherCalls) return otherCallsPage();
  if (IS_SESSION) return sessionPage(route);
  return route.item ? trialPage(route) : overview();
}

namePage(RUN_NAME, RUN.variant, `${RUN.kind} ${RUN.id}`, moment(RUN.startedAt));
history.scrollRestoration = "manual";
addEventListener("hashchange", showRoute);
startLabels();
startRawSwitch();
startSelecting();
startKeys();
showRoute();
