// The bill, split in several ways, and what a reader must know to trust it.

const BILL_ROWS_AT_ONCE = 10;
const USAGE_COLUMNS = { "Tokens in": "input", "of which cached": "cacheRead", "Tokens out": "output" };

function billCard() {
  if (!DATA.bill.total.calls) {
    return card("Bill", h("p.quiet", "No model call was billed."), billNotes());
  }
  const views = billViews();
  const [names, body] = [Object.keys(views), h("div", views.Agent())];
  const option = (name) =>
    h("label", h("input", { type: "radio", name: "bill", value: name, checked: name === "Agent" ? "" : null }), name);
  const onchange = (event) => refill(body, views[event.target.value]());
  const tabs = h("div.filters", { role: "radiogroup", "aria-label": "Split the bill by", onchange });
  const heading = h("div.card-heading", h("h2", "Bill"), names.length > 1 && fill(tabs, names.map(option)));
  return h("section.card.bill-card", heading, body, billNotes());
}

function billViews() {
  const { agents, models } = DATA.bill;
  const { content, tool, tag: tags, checking } = DATA.spending;
  const modelName = (row) => [row.name || "unnamed model", row.pricedAs && h("small", `priced as ${row.pricedAs}`)];
  const contentLabel = (row) => h(`span.agent.${contentClass(row.name)}`, contentName(row.name));
  const itemised = (title, rows, look) => () => [
    billTable({ Tokens: "tokens" }, billGroup(title, rows, { Tokens: "tokens" }, look)),
    footnotes([
      "A piece counts each time that it is sent again.",
      checking && `Judges and the simulated user are ${checking} of this.`,
    ]),
  ];
  return {
    Agent: () =>
      billTable(
        USAGE_COLUMNS,
        billGroup("By agent", agents, USAGE_COLUMNS, { name: (row) => agentName(row.name), colour: agentClass }),
        billGroup("By model", models, USAGE_COLUMNS, { name: modelName }),
      ),
    ...(content.some(({ name }) => name !== "unknown") && {
      Content: itemised("By content", content, { name: contentLabel, colour: contentClass }),
    }),
    ...(tool.some(({ name }) => !/^(\(no tool\)|unknown)$/.test(name)) && { Tool: itemised("By tool", tool) }),
    ...(tags.length && {
      Tag: () => [billTable({}, billGroup("By tag", tags, {})), footnotes(["A case counts under each of its tags."])],
    }),
  };
}

function billTable(columns, ...groups) {
  const { total } = DATA.bill;
  return h(
    "table.bill",
    groups,
    h("tfoot", billRow("Total", { ...total, tokens: total.input + total.output }, columns)),
  );
}

function billGroup(title, rows, columns, { name = (row) => row.name, colour = () => "" } = {}) {
  const heading = (label, width = "") => h(`th.${width}`, { scope: "col" }, label);
  const headings = [heading(title), heading("Calls"), Object.keys(columns).map((label) => heading(label, "wide"))];
  const share = (row) =>
    h(`span.share.${colour(row.name)}`, { "--share": row.dollars / (DATA.bill.total.dollars || 1) });
  const line = (row) => billRow(name(row), row, columns, row.amount !== "unknown" && share(row));
  const sorted = [...rows].sort((one, other) => other.dollars - one.dollars);
  return h("tbody", h("tr.heads", headings, heading("Cost")), inParts(sorted, line, BILL_ROWS_AT_ONCE));
}

function billRow(name, row, columns, share) {
  return h(
    "tr",
    h("th", { scope: "row" }, name),
    h("td", whole(row.calls)),
    Object.values(columns).map((field) => h("td.wide", row[field] ? whole(row[field]) : "–")),
    h("td.amount", row.amount, share),
  );
}

function billNotes() {
  const { unknownCalls, rejectedCalls, replayedCalls, replayed, spent, models, total } = DATA.bill;
  const source = RUN.kind === "grade" ? "made before this grading" : `replayed from a recording (${replayed})`;
  const other = DATA.otherCalls;
  const otherCount = other.calls.length + (other.retrievals?.length ?? 0);
  const notes = [
    unknownCalls &&
      `The total is ${total.dollars ? "a lower bound" : "unknown"}: ${count(unknownCalls, "call")} unpriced, cut or lost.`,
    replayedCalls && `${count(replayedCalls, "call")} ${source}; ${spent} spent.`,
    models.some((row) => row.pricedAs) && "“Priced as” is what the same tokens cost at that model’s rates.",
    rejectedCalls && `${count(rejectedCalls, "attempt")} rejected by the provider: free, and not counted.`,
    otherCount && [
      "Includes ",
      h("a", { href: OTHER_CALLS_LINK }, `${count(otherCount, "call")} outside any trial`),
      ` (${other.cost}).`,
    ],
  ];
  return footnotes(notes);
}

/** The run's cost as a headline figure, with what qualifies it. */
function costFigure() {
  const { cost, spent, replayedCalls, models } = DATA.bill;
  const remark = dotted(
    replayedCalls && `${spent} spent${RUN.kind === "grade" ? " on grading" : ""}`,
    pricedAsOf(models),
  );
  return [replayedCalls && RUN.kind !== "grade" ? "Cost, with replays" : "Cost", cost, remark && h("small", remark)];
}
