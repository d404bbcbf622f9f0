// The first screen of an audit, where a trial that passes is the bad news.

const ONLY_A_CRASH = "Noticed only by a crash: the agent broke down, and no check had a say.";
const TRIED_WORDS = {
  unnoticed: "still passed",
  undecided: "could not tell",
  noticed: "failed",
  "not applied": "never came to what was sabotaged",
};

function auditHeadline() {
  const having = (outcome) => RUN.findings.filter((finding) => finding.outcome === outcome).length;
  const [all, crashed] = [RUN.findings.length, RUN.findings.filter((finding) => finding.crashed).length];
  const rest = ["unnoticed", "undecided"].map((outcome) => having(outcome) && `${whole(having(outcome))} ${outcome}`);
  return {
    title: all ? `${whole(having("noticed"))} of ${count(all, "sabotage")} noticed` : "No findings",
    tally: dotted(
      ...rest,
      crashed && `${whole(crashed)} only by a crash`,
      "a case notices a sabotage by failing under it",
    ),
  };
}

/** A link to a sabotaged trial, with what came of it. */
function triedCase(item, sabotage) {
  const [trial] = item.trials;
  const complaint = trial?.complaints[0] && oneLine(pooled(trial.complaints[0].text));
  const link = h("a", { href: trialLink(item, trial) }, item.name.replace(`[${sabotage}] `, ""));
  return h("p", link, " ", h("span.quiet", [TRIED_WORDS[item.outcome], complaint].filter(Boolean).join(": ")));
}

function findingsCard() {
  const row = ({ outcome, sabotage, crashed, cases, advice: [sentence, check] }) => {
    const tried = CASES.filter(({ name }) => cases.includes(name)).map((item) => triedCase(item, sabotage));
    return h(
      "li",
      outcomePill(outcome, crashed ? "error" : undefined),
      h(
        "div",
        h("b", sabotage),
        crashed && h("p", ONLY_A_CRASH),
        tried,
        sentence && h("p.advice", capitalised(sentence)),
        check && h("pre.code", check),
      ),
    );
  };
  return RUN.findings.length && card("Sabotages", h("ul.sabotages", RUN.findings.map(row)));
}
