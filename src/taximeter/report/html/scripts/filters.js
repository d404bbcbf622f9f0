// Which cases and trials the search and the filters keep, and the controls that set them.

const VERDICT_FILTERS = {
  Failed: (item) => item.verdict === "fail" || item.outcome === "measured",
  Errors: (item) => item.verdict === "error" || item.errors > 0,
  Flaky: (item) => item.flaky,
  "Below baseline": (item) => item.change < 0,
  Passed: (item) => item.outcome === "pass",
};
const AUDIT_FILTERS = {
  Unnoticed: (item) => item.outcome === "unnoticed",
  Undecided: (item) => item.outcome === "undecided",
  Noticed: (item) => item.outcome === "noticed",
};
const CASE_FILTERS = { All: () => true, ...(IS_AUDIT ? AUDIT_FILTERS : !IS_IMPORT && VERDICT_FILTERS) };
const TRIAL_FILTERS = CAN_LABEL ? { Unlabelled: isUnlabelled, ...(!IS_IMPORT && { Disagreements: isDisputed }) } : {};
const caseQuery = { words: [], terms: [], filter: "All", tag: "", check: "" };

function setQuery(change) {
  Object.assign(caseQuery, change, change.words && { terms: change.words.map(searchTerm) });
  changed("cases");
}

/** The trials that a case is listed for, or null if it is not listed. Those with the most sought words are chosen. */
function keptTrials(item) {
  const { terms, filter, tag: wanted, check } = caseQuery;
  if (CASE_FILTERS[filter]?.(item) === false || (wanted && !item.tags.includes(wanted))) return null;
  const tests = [TRIAL_FILTERS[filter], check && ((trial) => missesCheck(trial, check))].filter(Boolean);
  const trials = item.trials.filter((trial) => tests.every((test) => test(trial)));
  if (tests.length && !trials.length) return null;
  if (!terms.every((term) => term.isInCase(item) || trials.some(term.isInTrial))) return null;
  const found = trials.map((trial) => terms.filter((term) => term.isInTrial(trial)).length);
  const most = largest(found, Number);
  return trials.filter((trial, index) => found[index] === most);
}

const matchingCases = () => CASES.filter(keptTrials);

/** The trial that a case's link opens. */
const openingTrial = (item) => tellingTrial(item, keptTrials(item) ?? item.trials);

function linkWithSearch(item, trial = openingTrial(item)) {
  return trialLink(item, trial, caseQuery.words.length ? { q: caseQuery.words.join(" ") } : {});
}

function caseControls() {
  const option = (name, countCases) => {
    const radio = h("input", { type: "radio", name: "filter", value: name, checked: name === "All" ? "" : null });
    const found = watching("cases", h("span.quiet"), (counter) => refill(counter, whole(countCases())));
    return h("label", radio, name, " ", found);
  };
  const byCase = Object.entries(CASE_FILTERS).map(([name, keeps]) => {
    const found = CASES.filter(keeps).length;
    return found && option(name, () => found);
  });
  const byTrial = Object.entries(TRIAL_FILTERS).map(([name, keeps]) =>
    option(name, () => CASES.filter((item) => item.trials.some(keeps)).length),
  );
  const tags = [...new Set(CASES.flatMap((item) => item.tags))].sort();
  const options = [h("option", { value: "" }, "Any tag"), tags.map((name) => h("option", { value: name }, name))];
  const setter = (field, read) => (event) => setQuery({ [field]: read(event.target.value) });
  const search = { id: "search", type: "search", placeholder: "Search names and text", "aria-label": "Search" };
  return [
    h("div.filters", { role: "radiogroup", "aria-label": "Show", onchange: setter("filter", String) }, byCase, byTrial),
    tags.length && h("select", { "aria-label": "Tag", onchange: setter("tag", String) }, options),
    h("input", search, { oninput: setter("words", wordsOf) }),
  ];
}
