// Pass rate and cost per trial over the suite's recent runs.

function historyCard() {
  const runs = DATA.history;
  if (runs.length < 2) return null;
  const rates = runs.map(({ passes, failures }) => (passes + failures ? passes / (passes + failures) : null));
  const perTrial = (run) => (run.passes + run.failures ? run.dollars / (run.passes + run.failures) : 0);
  const top = axisTop(largest(runs, perTrial));
  const isRecording = (run) => run.kind === "baseline" && run.verdict === "pass";
  const shown = runs.findIndex((run) => run.id === RUN.id);
  const figure = h(
    "figure.chart.filling",
    { "aria-label": "Recent runs; the arrow keys pick one" },
    h("h3", "Trials passed"),
    plot(
      { label: "Pass rate of each run", top: 1, tick: percent },
      line(rates, 1, "rate", (index) => (isRecording(runs[index]) ? "plain" : (runs[index].verdict ?? "error"))),
    ),
    h("h3", "Cost per trial"),
    plot(
      { label: "Cost per trial of each run", top, tick: roughDollars },
      bars(runs, top, "past", (run, index) => (index === shown ? null : [0, perTrial(run)])),
      bars(runs, top, "fresh", (run, index) => (index === shown ? [0, perTrial(run)] : null)),
    ),
  );
  const describe = (index) => {
    const run = runs[index];
    return dotted(
      index === shown ? "This run" : `Run ${run.id}`,
      moment(run.startedAt),
      isRecording(run) ? "baseline" : (run.verdict ?? "unfinished"),
      `${whole(run.passes)} of ${count(run.passes + run.failures, "trial")} passed`,
      run.cost,
      perTrial(run) && `${roughDollars(perTrial(run))} a trial`,
    );
  };
  const initial = shown < 0 ? runs.length - 1 : shown;
  return card(`Last ${runs.length} runs`, pickable(figure, runs.length, { initial, describe }));
}
