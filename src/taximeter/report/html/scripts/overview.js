// The first screen of an eval: the verdict, the bill and the cases.

const STOP_TITLES = {
  interrupted: "Interrupted",
  budget: "Stopped at the budget",
  provider: "Stopped by the provider",
  usage: "Stopped",
};

function overview() {
  const history = historyCard();
  return h(
    "div.stack",
    verdictBanner(),
    findingsCard(),
    runNotices(),
    h(`div.${history ? "pair" : ""}`, billCard(), history),
    casesCard(),
  );
}

function verdictBanner() {
  const { title, tally } = ({ audit: auditHeadline, baseline: baselineHeadline }[RUN.kind] ?? evalHeadline)();
  const tone = RUN.kind === "baseline" && RUN.verdict === "pass" ? "plain" : RUN.verdict;
  const seal = VERDICTS[tone] && h("span.seal", { "aria-hidden": "true" }, VERDICTS[tone].sign);
  const trials = IS_AUDIT ? ["Trials", whole(CASES.length)] : trialsFigure();
  return h(
    `section.card.banner.${tone}`,
    h("div.headline", seal, h("div", h("h1", title), h("p", tally))),
    facts([costFigure(), trials, reliabilityFigure(), RUN.seconds && ["Time", duration(RUN.seconds)]], "figures"),
  );
}

const withVerdict = (verdict) => CASES.filter((item) => item.verdict === verdict).length;

function evalHeadline() {
  const known = CASES.filter((item) => item.verdict === "fail" && item.knownFailing).length;
  const tally = dotted(
    `${whole(withVerdict("pass"))} of ${count(CASES.length, "case")} passed`,
    withVerdict("fail") > known && `${whole(withVerdict("fail") - known)} failed`,
    known && `${whole(known)} known failing`,
    withVerdict("error") && `${whole(withVerdict("error"))} with no verdict`,
  );
  return { title: VERDICTS[RUN.verdict].word, tally };
}

function baselineHeadline() {
  const failing = CASES.filter((item) => item.failures).length;
  const tally = dotted(
    count(CASES.length, "case"),
    failing && `${whole(failing)} with failed trials`,
    withVerdict("error") && `${whole(withVerdict("error"))} with no verdict`,
  );
  return { title: RUN.verdict === "pass" ? "Baseline recorded" : "Baseline not recorded", tally };
}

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
  return [stop, RUN.notes.length && h("p.notice", RUN.notes.join("\n"))];
}
