// What to change so that the agent costs less, as `taximeter savings` has it.

const SAVINGS_AT_ONCE = 4;

/** Null when nothing is known of any call's cost, for then there is nothing to say. */
function savingsCard() {
  const { savings } = DATA.spending;
  if (!savings || !(savings.findings.length || DATA.bill.total.dollars)) return null;
  const { findings, amount, share, complete, notes } = savings;
  const ofBill = `of the ${DATA.bill.unknownCalls ? "known " : ""}bill`;
  const total = amount && `${complete ? "" : "at least "}${amount}, ${percent(share)} ${ofBill}`;
  const nothing = complete ? "Nothing to save." : "Found nothing to save in what could be examined.";
  const rest = findings.slice(SAVINGS_AT_ONCE);
  return card(
    ["Savings", h("span.quiet", total)],
    findings.length ? findings.slice(0, SAVINGS_AT_ONCE).map(savingView) : h("p.quiet", nothing),
    rest.length && fold(count(rest.length, "smaller saving"), () => rest.map(savingView)),
    footnotes(notes),
  );
}

function savingView({ amount, share, agent, summary, detail, fix, changesBehaviour, calls }) {
  const link = ([position, number, call]) => {
    if (IS_SESSION) return button("link", () => goToCall(call), `Call ${call}`);
    const item = DATA.cases[position];
    const trial = item.trials.find((each) => each.number === number);
    const name = `${oneLine(item.name, 40)}, trial ${number}, call ${call}`;
    return h("a", { href: trialLink(item, trial, { call }) }, name);
  };
  const heading = [
    h("span.what", h("b", `${agent}: `), summary),
    h("span.meter", h("b", amount ?? "dollars unknown"), share !== null && h("span.quiet", percent(share))),
  ];
  const details = () => [
    facts([["Seen", textBlock(detail ?? "")], ["Fix", fix], calls.length && ["Where", listOf("ul", calls.map(link))]]),
    changesBehaviour && h("p.call-error", "This could change the agent’s behaviour, so run the evals again."),
  ];
  return fold(heading, details, "saving");
}
