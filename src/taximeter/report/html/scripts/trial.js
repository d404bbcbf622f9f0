// The pages that show calls: a trial of a case, a chat or traced program, and the calls outside any trial.

function trialPage({ item, trial, versus }) {
  const body = !trial
    ? h("p.notice", "This case never ran.")
    : versus
      ? comparison(item, trial, versus)
      : trialBody(trial, trialFindings(trial));
  return h("div.stack", caseNavigation(item), caseHeading(item, trial, versus), body);
}

function sessionPage(trial) {
  const { total } = DATA.bill;
  const figures = [
    costFigure(),
    ["Model calls", whole(total.calls)],
    ["Tokens in", whole(total.input)],
    ["Tokens out", whole(total.output)],
    RUN.seconds && ["Time", duration(RUN.seconds)],
  ];
  const title = h("div", h("h1", RUN.kind === "chat" ? "Chat" : "Trace"), h("p", h("code", RUN.suite)));
  const banner = h("section.card.banner", h("div.headline", title), facts(figures, "figures"));
  return h("div.stack", banner, runNotices(), trialBody(trial, tracebackView(trial), billCard()));
}

function otherCallsPage() {
  const about = `Calls with no owner, and those of attempts that were given up: ${DATA.otherCalls.cost} of the bill.`;
  return h(
    "div.stack",
    h("nav.crumbs", h("a", { href: "#" }, "← Back to the run")),
    h("section.card", h("h1", "Calls outside any trial"), h("p.quiet", about)),
    trialBody({ turns: [], complaints: [], calls: DATA.otherCalls.calls }),
  );
}

function trialBody(trial, findings, ...moreCards) {
  const side = h("aside.stack", { "aria-label": "Cost and time" }, contextCard(trial), waterfallCard(trial), moreCards);
  return h("div.trial", h("div.stack", findings, conversation(trial)), side);
}

/** The cases before and after this one among those that the search and filters keep. */
function neighbours(item) {
  const kept = matchingCases();
  const cases = kept.includes(item) ? kept : CASES;
  const position = cases.indexOf(item);
  return {
    previous: cases[position - 1],
    next: cases[position + 1],
    place: `${whole(position + 1)} of ${whole(cases.length)}`,
  };
}

function caseNavigation(item) {
  const { previous, next, place } = neighbours(item);
  const link = (to, rel, label) => to && h("a", { rel, href: trialLink(to, tellingTrial(to)), title: to.name }, label);
  return h(
    "nav.crumbs",
    { "aria-label": "Cases" },
    h("a", { href: "#" }, "← All cases"),
    h("span.quiet", `Case ${place}`),
    link(previous, "prev", "Previous"),
    link(next, "next", "Next"),
  );
}

function caseHeading(item, trial, versus) {
  const changed = item.diagnosis.length && fold("What changed", () => diagnosis(item));
  if (changed) changed.open = !versus && trial?.verdict !== "pass";
  return h(
    "section.card.case-heading",
    h(
      "div.title",
      outcomePill(item.outcome),
      h("h1", item.name),
      caseTags(item),
      (item.trials.length > 1 || item.before) && passRate(item),
    ),
    item.explanation && h("p", item.explanation),
    changed,
    trial &&
      h(
        "div.trial-picker",
        trialMarks(item, { current: trial }),
        h("span", h("b", `Trial ${trial.number}: ${trial.verdict}`), " ", h("span.quiet", trialFigures(trial))),
        compareLink(item, trial, versus),
      ),
  );
}

function trialFigures(trial) {
  const billed = callsOf(trial).filter((call) => !call.rejected);
  const pricedAs = [...new Set(billed.map((call) => call.pricedAs).filter(Boolean))].join(", ");
  return dotted(
    count(billed.length, "call"),
    trial.seconds && duration(trial.seconds),
    trial.cost,
    pricedAs && `priced as ${pricedAs}`,
    billed.length && billed.every((call) => call.replayed) && "replayed",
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

/** Every complaint ahead of the conversation, with a way to its step. One short exchange needs no such index. */
function trialFindings(trial) {
  const entry = ({ text, call }) => {
    const jump =
      call !== null && h("button.link", { type: "button", onclick: () => goToCall(call + 1) }, `Call ${call + 1}`);
    return h("li", oneLine(text, 400), " ", jump);
  };
  const needed = trial.complaints.length && (trial.calls.length > 2 || trial.turns.length > 1);
  return [needed && h(`ul.notice.findings.${trial.verdict}`, trial.complaints.map(entry)), tracebackView(trial)];
}

function tracebackView({ traceback }) {
  return traceback && fold("Traceback", () => h("pre.code", pooled(traceback)), "notice");
}
