// The first screen of an audit, where a trial that passes is the bad news.

function auditHeadline() {
  const having = (outcome) => RUN.findings.filter((finding) => finding.outcome === outcome).length;
  const all = RUN.findings.length;
  const rest = ["unnoticed", "undecided"].map((outcome) => having(outcome) && `${whole(having(outcome))} ${outcome}`);
  return {
    title: all ? `${whole(having("noticed"))} of ${count(all, "sabotage")} noticed` : "No findings",
    tally: dotted(...rest, "a case notices a sabotage by failing under it"),
  };
}

function findingsCard() {
  const row = ({ outcome, sabotage, advice: [sentence, check] }) =>
    h(
      "li",
      outcomePill(outcome),
      h("div", h("b", sabotage), sentence && h("p.quiet", sentence), check && h("pre.code", check)),
    );
  return RUN.findings.length && card("Sabotages", h("ul.sabotages", RUN.findings.map(row)));
}
