// The first screen of an eval: the verdict, the bill and the cases.

const STOP_TITLES = {
  interrupted: "Interrupted",
  budget: "Stopped at the budget",
  provider: "Stopped by the provider",
  usage: "Stopped",
};
const AUDIT_NOTE = "This is an audit: a case that fails under a sabotage is a case that noticed it.";

function overview() {
  const history = historyCard();
  return h(
    "div.stack",
    verdictBanner(),
    runNotices(),
    h(`div.${history ? "pair" : ""}`, billCard(), history),
    casesCard(),
  );
}

function verdictBanner() {
  const withVerdict = (verdict) => CASES.filter((item) => item.verdict === verdict).length;
  const known = CASES.filter((item) => item.verdict === "fail" && item.knownFailing).length;
  const tally = dotted(
    `${whole(withVerdict("pass"))} of ${count(CASES.length, "case")} passed`,
    withVerdict("fail") > known && `${whole(withVerdict("fail") - known)} failed`,
    known && `${whole(known)} known failing`,
    withVerdict("error") && `${whole(withVerdict("error"))} with no verdict`,
  );
  const { word, sign } = VERDICTS[RUN.verdict];
  return h(
    `section.card.banner.${RUN.verdict}`,
    h("div.headline", h("span.seal", { "aria-hidden": "true" }, sign), h("div", h("h1", word), h("p", tally))),
    facts(
      [costFigure(), trialsFigure(), reliabilityFigure(), RUN.seconds && ["Time", duration(RUN.seconds)]],
      "figures",
    ),
  );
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
  const notes = RUN.kind === "audit" ? [AUDIT_NOTE, ...RUN.notes] : RUN.notes;
  const stop = RUN.stop && h("p.notice.error", h("strong", `${STOP_TITLES[RUN.stop.cause]}: `), RUN.stop.message);
  return [stop, notes.map((note) => h("p.notice", note))];
}
