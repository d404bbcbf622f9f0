// The reader's place on a page: the selected call, and scrolling that does not lose it.

const SELECTABLE = ".step, .versus[data-stop]";
const READING_LINE = 0.3;
const LINE_HEIGHT = 24;

const topOf = (element) => element.getBoundingClientRect().top;
const callElement = (number) => VIEW.querySelector(`[data-call="${number}"]`);
const stopOf = (element) => (element.matches("[data-stop]") ? element : element.querySelector("[data-stop]"));
const selectedCall = () => Number(VIEW.querySelector(".selected")?.dataset.call);

/** The rows that j and k move through. */
const stops = () =>
  [...VIEW.querySelectorAll("[data-stop]")].filter((stop) => !stop.closest(":is(.subagent, .same):not([open])"));

/** The part of the window that no bar covers. */
function clearBand() {
  const [above, below] = [".sides", ".dock"].map((selector) => VIEW.querySelector(selector)?.getBoundingClientRect());
  return { top: Math.max(above?.bottom ?? 0, 0), bottom: Math.min(below?.top ?? innerHeight, innerHeight) };
}

const isInView = (element, band = clearBand()) =>
  topOf(element) >= band.top && topOf(element) + LINE_HEIGHT <= band.bottom;

/** Focuses an element, and scrolls unless it has `room` below it already, as a share of the window. */
function moveTo(element, room = 0.25) {
  element.focus({ preventScroll: true });
  select(element.closest(SELECTABLE));
  const band = clearBand();
  if (isInView(element, { ...band, bottom: band.bottom - room * innerHeight })) return;
  scrollBy(0, topOf(element) - READING_LINE * innerHeight);
}

/** The focused or selected row, unless the reader has scrolled away from it. */
function currentStop() {
  const row = document.activeElement.closest(`.case, ${SELECTABLE}`) ?? VIEW.querySelector(".selected");
  return row && isInView(stopOf(row)) ? stopOf(row) : null;
}

function moveFocus(by) {
  if (by > 0 && document.activeElement.closest(".case:last-child")) follow(".more:not([hidden])");
  const [all, here, band] = [stops(), currentStop(), clearBand()];
  const inView = !here && all.find((stop) => isInView(stop, band));
  if (inView) return moveTo(inView, 0);
  const nearest = () =>
    by > 0 ? all.find((stop) => topOf(stop) >= band.top) : all.findLast((stop) => topOf(stop) < band.top);
  const target = here ? all[all.indexOf(here) + by] : nearest();
  if (target) moveTo(target);
}

/** Makes a change to the page's height while the row being read stays where it is in the window. */
function keepingPlace(change) {
  const [all, band] = [stops(), clearBand()];
  const inView = currentStop() ?? all.find((stop) => isInView(stop, band));
  const anchor = scrollY > 0 && (inView ?? all.findLast((stop) => topOf(stop) < band.top));
  const held = anchor || currentStop();
  const before = held && topOf(held);
  change();
  if (!held?.isConnected) return;
  scrollBy(0, topOf(held) - before);
  // The reader was deep inside a row that has now shrunk out of the window.
  if (!inView && held.closest(SELECTABLE)?.getBoundingClientRect().bottom < band.top) moveTo(held);
}

function markSelected(row) {
  VIEW.querySelector(".selected")?.classList.remove("selected");
  row?.classList.add("selected");
  changed("selection");
}

/** Selecting a call puts it in the address, so that the link can be passed on. */
function select(row) {
  if (!row) return;
  if (!row.matches(".selected")) markSelected(row);
  setAddressCall(row.dataset.call);
}

function goToCall(number) {
  if (!callElement(number)) VIEW.querySelectorAll(".same").forEach(unfold);
  const row = callElement(number);
  if (!row) return;
  for (let outer = row.closest("details"); outer; outer = outer.parentElement.closest("details")) unfold(outer);
  moveTo(stopOf(row));
}

function startSelecting() {
  for (const type of ["focusin", "click"]) {
    VIEW.addEventListener(type, (event) => select(event.composedPath().find((each) => each.matches?.(SELECTABLE))));
  }
}
