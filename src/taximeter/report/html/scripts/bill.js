// The bill by agent and by model, and what a reader must know to trust it.

function billCard() {
  const { agents, models, total } = DATA.bill;
  const modelName = (row) => [row.name || "unnamed model", row.pricedAs && h("small", `priced as ${row.pricedAs}`)];
  const table = h(
    "table.bill",
    billGroup(
      "By agent",
      agents,
      (row) => agentName(row.name),
      (row) => agentClass(row.name),
    ),
    billGroup("By model", models, modelName, () => ""),
    h("tfoot", billRow("Total", total)),
  );
  return card("Bill", total.calls ? table : h("p.quiet", "No model call was billed."), h("ul.footnotes", billNotes()));
}

function billGroup(title, rows, name, colour) {
  const columns = [
    ["", title],
    ["", "Calls"],
    ["wide", "Tokens in"],
    ["wide", "of which cached"],
    ["wide", "Tokens out"],
  ];
  const share = (row) => h(`span.share.${colour(row)}`, { "--share": row.dollars / (DATA.bill.total.dollars || 1) });
  return h(
    "tbody",
    h(
      "tr.heads",
      [...columns, ["", "Cost"]].map(([width, label]) => h(`th.${width}`, { scope: "col" }, label)),
    ),
    [...rows].sort((one, other) => other.dollars - one.dollars).map((row) => billRow(name(row), row, share(row))),
  );
}

function billRow(name, row, share) {
  return h(
    "tr",
    h("th", { scope: "row" }, name),
    h("td", whole(row.calls)),
    [row.input, row.cacheRead, row.output].map((tokens) => h("td.wide", tokens ? whole(tokens) : "–")),
    h("td.amount", row.amount, share),
  );
}

function billNotes() {
  const { unknownCalls, rejectedCalls, replayedCalls, replayed, spent, models } = DATA.bill;
  const source = RUN.kind === "grade" ? "made before this grading" : `replayed from a recording (${replayed})`;
  const other = DATA.otherCalls;
  const notes = [
    unknownCalls && `The total is a lower bound: ${count(unknownCalls, "call")} unpriced, cut or lost.`,
    replayedCalls && `${count(replayedCalls, "call")} ${source}; ${spent} spent.`,
    models.some((row) => row.pricedAs) && "“Priced as” is what the same tokens cost at that model’s rates.",
    rejectedCalls && `${count(rejectedCalls, "attempt")} rejected by the provider: free, and not counted.`,
    other.calls.length && [
      "Includes ",
      h("a", { href: OTHER_CALLS_LINK }, `${count(other.calls.length, "call")} outside any trial`),
      ` (${other.cost}).`,
    ],
  ];
  return notes.filter(Boolean).map((note) => h("li", note));
}

/** The run's cost as a headline figure, with what qualifies it. */
function costFigure() {
  const { cost, spent, replayedCalls, models } = DATA.bill;
  const pricedAs = [...new Set(models.map((row) => row.pricedAs).filter(Boolean))].join(", ");
  const remark = dotted(replayedCalls && `${spent} spent`, pricedAs && `priced as ${pricedAs}`);
  return [replayedCalls && RUN.kind !== "grade" ? "Cost, with replays" : "Cost", cost, remark && h("small", remark)];
}
