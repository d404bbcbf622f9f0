// The first screen of an audit, where a trial that passes is the bad news.

const ONLY_A_CRASH = "Noticed only by a crash: the agent broke down, and no check had a say.";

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

function findingsCard() {
  const row = ({ outcome, sabotage, crashed, cases, advice: [sentence, check] }) => {
    const links = CASES.filter(({ name }) => cases.includes(name)).map((item) =>
      h("a", { href: trialLink(item, item.trials[0]) }, item.name.replace(`[${sabotage}] `, "")),
    );
    return h(
      "li",
      outcomePill(outcome, crashed ? "error" : undefined),
      h(
        "div",
        h("b", sabotage),
        crashed && h("p", ONLY_A_CRASH),
        links.length && h("p.tried", h("span.quiet", "Tried on"), links),
        sentence && h("p.quiet", sentence),
        check && h("pre.code", check),
      ),
    );
  };
  return RUN.findings.length && card("Sabotages", h("ul.sabotages", RUN.findings.map(row)));
}
