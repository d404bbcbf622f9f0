// Pass rate and cost per trial over the suite's recent runs.

/** Null when it is unknown. It is a lower bound when the run is `partial`. */
function costPerTrial(run) {
  const trials = run.passes + run.failures;
  return trials && (run.dollars || !run.partial) ? run.dollars / trials : null;
}

function pastOutcome(run) {
  if (run.verdict !== "pass") return run.verdict ?? "unfinished";
  return run.kind === "baseline" ? "baseline" : run.measured ? "measured" : "pass";
}

function historyCard() {
  const runs = DATA.history;
  if (runs.length < 2) return null;
  const rates = runs.map(({ passes, failures }) => (passes + failures ? passes / (passes + failures) : null));
  const tone = (run) => (run.verdict === "pass" && pastOutcome(run) !== "pass" ? "plain" : (run.verdict ?? "error"));
  const current = runs.findIndex((run) => run.id === RUN.id);
  const figure = h(
    "figure.chart.filling.marking",
    { "aria-label": "Recent runs; the arrow keys pick one" },
    h("h3", "Trials passed"),
    plot(
      { label: "Pass rate of each run", top: 1, tick: percent },
      line(rates, 1, "rate", (index) => tone(runs[index])),
    ),
    pastCostsPlot(runs, current),
  );
  const describe = (index) => {
    const run = runs[index];
    return dotted(
      index === current ? "This run" : `Run ${run.id}`,
      run.variant,
      moment(run.startedAt),
      pastOutcome(run),
      `${whole(run.passes)} of ${count(run.passes + run.failures, "trial")} passed`,
      run.cost,
      costPerTrial(run) && `${run.partial ? "at least " : ""}${roughDollars(costPerTrial(run))} a trial`,
    );
  };
  pickable(figure, runs.length, { describe })(current < 0 ? runs.length - 1 : current);
  return card(`Last ${runs.length} runs`, figure);
}

/** A lower bound is a hollow bar with a plus on it, and an unknown cost is a question mark, never a bar of nothing. */
function pastCostsPlot(runs, current) {
  const costs = runs.map(costPerTrial);
  if (costs.every((cost) => cost === null)) return h("h3", "Cost per trial: unknown in each of these runs");
  const top = axisTop(largest(costs, Number));
  const kind = (run, index) => (run.partial ? "partial" : index === current ? "fresh" : "past");
  const series = (name) => bars(runs, top, name, (run, at) => (kind(run, at) === name ? [0, costs[at] ?? 0] : null));
  const sign = (run, index) => {
    const place = { "--across": (index + 0.5) / runs.length, "--up": costs[index] / top };
    return costs[index] === null ? h("span.doubt", place, "?") : run.partial && h("span.doubt", place, "+");
  };
  return [
    h("h3", "Cost per trial"),
    plot(
      { label: "Cost per trial of each run", top, tick: roughDollars, overlay: runs.map(sign) },
      ["past", "fresh", "partial"].map(series),
    ),
    legend([
      runs.some((run, index) => run.partial && costs[index]) && ["bare", "+ at least this much"],
      costs.includes(null) && ["bare", "? cost unknown"],
    ]),
  ];
}
