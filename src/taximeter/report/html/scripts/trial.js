// The pages that show calls: a trial of a case, a chat or traced program, and the calls outside any trial.

const SHORT_CONVERSATION = 20;
const NO_TRIAL = { turns: [], complaints: [], checks: [], calls: [] };

function trialPage({ item, trial, versus }) {
  const body = !trial
    ? !item.trials.length && h("p.notice", "This case never ran.")
    : versus
      ? comparison(item, trial, versus)
      : [trialBody(trial), CAN_LABEL && labelDock(trial)];
  return h("div.stack", caseNavigation(item), caseHeading(item, trial, versus), body);
}

function sessionPage({ item }) {
  const trial = item?.trials[0];
  const headline = { title: capitalised(RUN.kind), tally: h("code", RUN.suite) };
  const heading = banner(headline, [costFigure(), ...usageFigures(), timeFigure()]);
  const body = trialBody(trial ?? NO_TRIAL, billCard(), savingsCard());
  return h("div.stack", heading, runNotices(), body, trial && labelDock(trial));
}

function otherCallsPage() {
  const about = `Calls with no owner, and those of attempts that were given up: ${DATA.otherCalls.cost} of the bill.`;
  return h(
    "div.stack",
    h("nav.crumbs", h("a", { href: "#" }, "← Back to the run")),
    h("section.card", h("h1", "Calls outside any trial"), h("p.quiet", about)),
    trialBody({ ...NO_TRIAL, ...DATA.otherCalls }),
  );
}

function trialBody(trial, ...moreCards) {
  const side = h("aside.stack", { "aria-label": "Cost and time" }, contextCard(trial), waterfallCard(trial), moreCards);
  const main = h("div.stack", !IS_SESSION && checksCard(trial), tracebackView(trial), conversation(trial));
  return h(`div.trial.${trial.calls.length > SHORT_CONVERSATION ? "long" : ""}`, main, side);
}

/** The cases before and after this one among those that the search and filters keep. A label may take it off the list. */
function neighbours(item) {
  const cases = CASES.filter((each) => each === item || keptTrials(each));
  const position = cases.indexOf(item);
  return {
    previous: cases[position - 1],
    next: cases[position + 1],
    place: `${whole(position + 1)} of ${whole(cases.length)}`,
  };
}

function caseNavigation(item) {
  const link = (to, rel, label) => to && h("a", { rel, href: linkWithSearch(to), title: to.name }, label);
  return watching("cases", h("nav.crumbs", { "aria-label": "Cases" }), (crumbs) => {
    const { previous, next, place } = neighbours(item);
    refill(
      crumbs,
      h("a", { href: "#" }, `← All ${CASE_NOUN}s`),
      h("span.quiet", `${IS_IMPORT ? "Trace" : "Case"} ${place}`),
      link(previous, "prev", "Previous"),
      link(next, "next", "Next"),
    );
  });
}

function caseHeading(item, trial, versus) {
  return h(
    "section.card.case-heading",
    h(
      "div.title",
      casePill(item),
      h("h1", item.name),
      caseTags(item),
      !IS_IMPORT && (item.trials.length > 1 || item.before) && passRate(item),
    ),
    item.explanation && h("p", item.explanation),
    diagnosisView(item, { shown: trial, open: !versus && trial?.verdict !== "pass" }),
    item.trials.length &&
      h(
        `div.trial-picker.${IS_IMPORT ? "bare" : ""}`,
        !IS_IMPORT && !IS_AUDIT && trialMarks(item, { current: trial }),
        trial && h("span", !IS_IMPORT && h("b", trialName(trial)), " ", h("span.quiet", trialFigures(trial))),
        trial && compareLink(item, trial, versus),
      ),
  );
}

function trialFigures(trial) {
  const billed = callsOf(trial).filter((call) => !call.rejected);
  return dotted(
    trial.startedAt && moment(trial.startedAt),
    (billed.length || !trial.retrievals) && count(billed.length, "call"),
    trial.seconds && duration(trial.seconds),
    trial.cost,
    pricedAsOf(billed),
    billed.length && billed.every(isReplay) && "replayed",
    { max_turns: "ran out of turns", stop_at: "stopped at a tool call", user: "ended by the user" }[trial.endedBy],
  );
}

function compareLink(item, trial, versus) {
  if (versus) return h("a.button", { id: "compare", href: trialLink(item, trial) }, "Back to the conversation");
  const other = counterpart(item, trial);
  if (!other) return null;
  const which =
    other.verdict === trial.verdict
      ? "another"
      : { pass: "a passing", fail: "a failing", error: "another" }[other.verdict];
  return h(
    "a.button",
    { id: "compare", href: trialLink(item, trial, { vs: other.number }) },
    `Compare with ${which} trial`,
  );
}

function tracebackView({ traceback }) {
  return traceback && fold("Traceback", () => h("pre.code", pooled(traceback)), "notice.searched");
}
