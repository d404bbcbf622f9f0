// The list of cases.

const CASES_AT_ONCE = 100;
const MATCHES_AT_FIRST = 50; // the list is built again for each letter typed
const MARKS_IN_A_ROW = 30;
const COMPLAINT_IN_A_ROW = 200;
// Where each case is one trial, a square and a pass rate would only say again what its pill says.
const IS_BRIEF =
  IS_AUDIT ||
  IS_IMPORT ||
  CASES.every(({ trials, outcome, before }) => !before && trials.length === 1 && trials[0].verdict === outcome);
// Of a log with no prices at all, the banner says so once.
const LISTS_COSTS = !IS_PAST || DATA.bill.cost !== "unknown";

function casesCard() {
  const list = h(`ol.cases.of-${RUN.kind}.${RUN.measured ? "of-measured" : ""}.${IS_BRIEF ? "brief" : ""}`);
  const status = h("span.quiet", { role: "status" });
  const more = button("more", () => showMore(CASES_AT_ONCE));
  let [matching, listed] = [[], null];
  const showMore = (rows) => {
    list.append(...matching.slice(list.children.length, list.children.length + rows).map(caseRow));
    more.hidden = list.children.length === matching.length;
    more.textContent = `Show more (${whole(matching.length - list.children.length)} left)`;
  };
  const refresh = () => {
    // A new label leaves the rows, and the reader's place among them, as they are, unless it changes what is listed.
    const query = JSON.stringify({ ...caseQuery, terms: null });
    if (query === listed && !(caseQuery.filter in TRIAL_FILTERS) && !caseQuery.terms.length) return;
    const first = caseQuery.terms.length ? MATCHES_AT_FIRST : CASES_AT_ONCE;
    const rows = query === listed ? Math.max(list.children.length, first) : first;
    [matching, listed] = [matchingCases(), query];
    const tally = matching.length < CASES.length && `${whole(matching.length)} of ${count(CASES.length, CASE_NOUN)}`;
    const clear = () => setQuery({ check: "" });
    refill(
      status,
      tally,
      caseQuery.check && button("chip.clipped", clear, { title: "Show all" }, `✕ ${pooled(caseQuery.check)}`),
    );
    list.replaceChildren();
    showMore(rows);
  };
  const toolbar = h("div.toolbar", h("h2", IS_IMPORT ? "Traces" : "Cases"), status, caseControls());
  return h("section.card.flush", toolbar, labelsLine(), watching("cases", list, refresh), more);
}

function labelsLine() {
  if (!CAN_LABEL || !TRIALS.length) return null;
  const about = () => {
    const disputed = TRIALS.filter(isDisputed).length;
    if (!labels.size) return `Open a ${IS_IMPORT ? "trace" : "trial"} to label it good or bad.`;
    return dotted(labelProgress(), disputed && `${count(disputed, "disagreement")} with the checks`);
  };
  return h(
    "div.labels-line",
    watching("cases", h("span.quiet"), (words) => refill(words, about())),
    saveButton(),
  );
}

function caseRow(item) {
  const trial = openingTrial(item);
  const [complaint, ...others] = trial?.complaints ?? [];
  const term = trial && caseQuery.terms.find((each) => each.isInTrial(trial));
  const prompt = IS_IMPORT && !term && trial && pooled(searchedTexts(trial)[0]);
  return h(
    "li.case",
    casePill(item),
    h(
      "div.what",
      h("a.name", { href: linkWithSearch(item, trial), "data-stop": "" }, item.name),
      caseTags(item),
      item.explanation && h("p", item.explanation),
      complaint && textBlock(pooled(complaint.text), "p.quiet", COMPLAINT_IN_A_ROW),
      others.length &&
        fold(count(others.length, "more complaint"), () =>
          others.map(({ text }) => textBlock(pooled(text), "p.quiet")),
        ),
      prompt && h("p.quiet.clipped", oneLine(prompt)),
      term && h("p.quiet.match", item.trials.length > 1 && `Trial ${trial.number}: `, matchInBrief(trial, term)),
      diagnosisView(item),
      CAN_LABEL && readersNotes(item),
    ),
    IS_IMPORT && h("small.when", trial?.startedAt && moment(trial.startedAt)),
    !IS_BRIEF && [trialMarks(item, { most: MARKS_IN_A_ROW }), passRate(item)],
    h("div.cost", LISTS_COSTS && item.trials.length && item.cost, costChange(item)),
  );
}

/** What the reader wrote about the case's trials, so that a hundred notes can be read in one place. */
function readersNotes(item) {
  const entry = (trial) => {
    const { label, note } = labelOf(trial);
    const who = dotted(item.trials.length > 1 && `Trial ${trial.number}`, LABEL_WORDS[label]) || "note";
    return h(`li.${label || "plain"}`, h("a", { href: linkWithSearch(item, trial) }, capitalised(who)), " ", note);
  };
  // With one trial to a case the label is given in words too. With more, the dots on the squares say enough.
  const isShown = (trial) => labelOf(trial).note || (item.trials.length === 1 && !isUnlabelled(trial));
  return watching("cases", h("ul.notes-made"), (notes) => refill(notes, item.trials.filter(isShown).map(entry)));
}

const isOnlyACrash = (item) => item.outcome === "noticed" && item.trials.every(hasCrashed);
const casePill = (item) => outcomePill(item.outcome, isOnlyACrash(item) ? "error" : undefined);

function caseTags(item) {
  return [
    isOnlyACrash(item) && tag("only by a crash", "error"),
    item.knownFailing && tag("known failing"),
    item.flaky && tag("flaky", "error"),
    item.tags.map((name) => tag(name)),
  ];
}

const trialName = (trial) => `Trial ${trial.number}${trial.verdict ? `: ${trial.verdict}` : ""}`;

/** A square for each trial, with a dot on it for the reader's label. */
function trialMarks(item, { most = Infinity, current }) {
  const trials = item.trials.slice(0, most);
  const marks = trials.map((trial) => {
    const tone = IS_AUDIT ? OUTCOME_TONES[item.outcome] : (trial.verdict ?? "plain");
    const place = { href: linkWithSearch(item, trial), "aria-current": trial === current ? "page" : null };
    return h(`a.mark.${tone}`, place, VERDICTS[tone]?.sign ?? "–");
  });
  const showLabels = () =>
    trials.forEach((trial, index) => {
      const { label } = labelOf(trial);
      const name = trialName(trial) + (label && `, labelled ${LABEL_WORDS[label]}`);
      setAttributes(marks[index], { title: name, "aria-label": name, "data-label": label });
    });
  const hidden = item.trials.length - most;
  return watching("cases", h("div.marks", marks, hidden > 0 && h("small", `+${whole(hidden)}`)), showLabels);
}

function passRate({ interval, passes, failures, rate, before, change }) {
  if (!interval) return h("div.rate", h("small", before && `baseline ${before.passes}/${before.trials}`));
  const decided = passes + failures;
  const range = `95% interval ${percent(interval[0])} to ${percent(interval[1])}`;
  const tone = change < 0 ? "worse" : change > 0 ? "better" : "";
  const band = { "--from": interval[0], "--to": interval[1], "--at": rate, title: range, "aria-hidden": "true" };
  return h(
    "div.rate",
    h("span", `${passes}/${decided}`),
    decided > 1 && h("span.interval", band, before && h("i", { "--at": before.passes / before.trials })),
    decided > 1 && h("small", { title: range }, `${percent(interval[0])}–${percent(interval[1])}`),
    before &&
      h(`small.baseline.${tone}`, { worse: "▼ ", better: "▲ " }[tone], `baseline ${before.passes}/${before.trials}`),
  );
}

function costChange({ before }) {
  const change = Math.round((before?.costChange ?? 0) * 100);
  if (!change) return null;
  const title = `${before.cost} a trial in the baseline`;
  return h("small", { title }, `${change > 0 ? "+" : "−"}${whole(Math.abs(change))}% a trial`);
}
