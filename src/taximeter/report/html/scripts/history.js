// Pass rate and cost over the suite's recent runs.

function historyCard() {
  const runs = DATA.history;
  if (runs.length < 2) return null;
  const rates = runs.map(({ passes, failures }) => (passes + failures ? passes / (passes + failures) : null));
  const top = axisTop(largest(runs, (run) => run.dollars));
  const shown = runs.findIndex((run) => run.id === RUN.id);
  const figure = h(
    "figure.chart.filling",
    { "aria-label": "Recent runs; the arrow keys pick one" },
    h("h3", "Trials passed"),
    plot(
      { label: "Pass rate of each run", top: 1, tick: percent },
      line(rates, 1, "rate", (index) => runs[index].verdict ?? "error"),
    ),
    h("h3", "Cost"),
    plot(
      { label: "Cost of each run", top, tick: roughDollars },
      bars(runs, top, "past", (run, index) => (index === shown ? null : [0, run.dollars])),
      bars(runs, top, "fresh", (run, index) => (index === shown ? [0, run.dollars] : null)),
    ),
  );
  const describe = (index) => {
    const run = runs[index];
    return dotted(
      index === shown ? "This run" : `Run ${run.id}`,
      moment(run.startedAt),
      run.verdict ?? "unfinished",
      `${whole(run.passes)} of ${count(run.passes + run.failures, "trial")} passed`,
      run.cost,
    );
  };
  const initial = shown < 0 ? runs.length - 1 : shown;
  return card(`Last ${runs.length} runs`, pickable(figure, runs.length, { initial, describe }));
}
