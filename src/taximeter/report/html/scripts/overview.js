// The first screen of an eval: the verdict, the bill and the cases.

const STOP_TITLES = {
  interrupted: "Interrupted",
  budget: "Stopped at the budget",
  provider: "Stopped by the provider",
  usage: "Stopped",
};

function overview() {
  const [failures, history, savings] = [failuresCard(), historyCard(), savingsCard()];
  // The columns should be about as long as each other, and savings with no findings take only a line or two.
  const [left, right] = !(failures && history)
    ? [[billCard()], [failures, history, savings]]
    : DATA.spending.savings?.findings.length
      ? [
          [billCard(), savings],
          [failures, history],
        ]
      : [
          [billCard(), failures],
          [history, savings],
        ];
  const cards = right.some(Boolean) ? h("div.pair", h("div.stack", left), h("div.stack", right)) : left;
  return h("div.stack", verdictBanner(), findingsCard(), runNotices(), cards, casesCard());
}

function verdictBanner() {
  const headlines = { audit: auditHeadline, baseline: baselineHeadline, import: importHeadline };
  const headline = headlines[RUN.kind] ?? (RUN.measured ? measuredHeadline : evalHeadline);
  const figures = IS_IMPORT
    ? usageFigures()
    : [IS_AUDIT ? ["Trials", whole(CASES.length)] : trialsFigure(), reliabilityFigure(), timeFigure()];
  return banner({ tone: RUN.verdict, ...headline() }, [costFigure(), ...figures]);
}

function usageFigures() {
  const { calls, input, output } = DATA.bill.total;
  const tokens = (number) => (calls && !number ? "unknown" : whole(number));
  return [
    ["Model calls", whole(calls)],
    ["Tokens in", tokens(input)],
    ["Tokens out", tokens(output)],
  ];
}

/** How long a grading took says nothing about the agent. */
const timeFigure = () => !IS_PAST && RUN.seconds && ["Time", duration(RUN.seconds)];

const withVerdict = (verdict) => CASES.filter((item) => item.verdict === verdict).length;
const undecidedCases = () => withVerdict("error") && `${whole(withVerdict("error"))} with no verdict`;

function evalHeadline() {
  const known = CASES.filter((item) => item.verdict === "fail" && item.knownFailing).length;
  const tally = dotted(
    `${whole(withVerdict("pass"))} of ${count(CASES.length, "case")} passed`,
    withVerdict("fail") > known && `${whole(withVerdict("fail") - known)} failed`,
    known && `${whole(known)} known failing`,
    undecidedCases(),
  );
  return { title: VERDICTS[RUN.verdict].word, tally };
}

function baselineHeadline() {
  const failing = CASES.filter((item) => item.failures).length;
  const tally = dotted(
    count(CASES.length, "case"),
    failing && `${whole(failing)} with failed trials`,
    undecidedCases(),
  );
  return { title: RUN.verdict === "pass" ? "Baseline recorded" : "Baseline not recorded", tally, tone: neverGreen() };
}

const neverGreen = () => (RUN.verdict === "pass" ? "plain" : RUN.verdict);

/** With a minimum pass rate of 0 every case passes, so it is the trials that are counted. */
function measuredHeadline() {
  const failing = CASES.filter((item) => item.failures).length;
  const tally = dotted(
    `${whole(failing)} of ${count(CASES.length, "case")} had failed trials`,
    withVerdict("fail") && `${whole(withVerdict("fail"))} failed`,
    undecidedCases(),
    "no minimum pass rate",
  );
  return { title: RUN.verdict === "pass" ? "Measured" : VERDICTS[RUN.verdict].word, tally, tone: neverGreen() };
}

const importHeadline = () => ({
  title: count(CASES.length, "imported trace"),
  tally: ["Read and label them here, or check them with ", h("code", "taximeter grade")],
  tone: "plain",
});

function trialsFigure() {
  const [passes, failures, errors] = ["passes", "failures", "errors"].map((kind) => sum(CASES, (item) => item[kind]));
  const decided = passes + failures;
  return ["Trials passed", `${whole(passes)}/${whole(decided)}`, errors && h("small", `and ${count(errors, "error")}`)];
}

function reliabilityFigure() {
  const k = RUN.passK.length;
  if (k < 2) return null;
  const title = `The chance that all of ${k} trials of a case pass (pass^${k}), and that at least one does (pass@${k})`;
  return [
    `pass^${k}`,
    h("span", { title }, percent(RUN.passK.at(-1)), h("small", `pass@${k} ${percent(RUN.passAtK.at(-1))}`)),
  ];
}

function runNotices() {
  const stop = RUN.stop && h("p.notice.error", h("strong", `${STOP_TITLES[RUN.stop.cause]}: `), RUN.stop.message);
  return [stop, notesNotice(RUN.notes)];
}
