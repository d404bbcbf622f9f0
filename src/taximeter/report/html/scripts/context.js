// Context tokens and running cost, call by call.

function contextCard(trial) {
  const points = contextPoints(callsOf(trial));
  const plots = [tokensPlot(points), costPlot(points)].filter(Boolean);
  if (!plots.length) return null;
  const label = "Context and cost by call; the arrow keys pick a call and Enter goes to it";
  const figure = pickable(h("figure.chart.clickable", { "aria-label": label }, plots), points.length, {
    initial: points.length - 1,
    describe: (index) => describePoint(points, index),
    choose: (index) => goToCall(points[index].call.index + 1),
  });
  return card("Context and cost", figure, contextNotes(points));
}

function tokensPlot(points) {
  const mostSent = largest(points, (point) => point.input);
  if (!mostSent) return null;
  // In a long chat the savings would flatten what was really sent, so they may run off the top.
  const mostUncompacted = largest(points, (point) => point.input + point.dropped);
  const top = axisTop(Math.min(mostUncompacted, 2 * mostSent));
  const series = (classes, span) => bars(points, top, classes, span);
  const agents = [...new Set(points.map(({ call }) => call.agent))];
  const agentBars = (agent) =>
    series(`fresh ${agentClass(agent)}`, (point) => (point.call.agent === agent ? [point.cached, point.input] : null));
  return [
    h("h3", "Tokens sent"),
    plot(
      { label: "Input tokens of each call", top, tick: SHORT.format },
      series("dropped", (point) => [point.input, point.input + point.dropped]),
      series("cached", (point) => [0, point.cached]),
      agents.map(agentBars),
    ),
    legend([
      ...agents.map((agent) => [agentClass(agent), agent]),
      points.some((point) => point.cached) && ["cached", "from the cache"],
      points.some((point) => point.dropped) && ["dropped", "saved by compaction"],
    ]),
  ];
}

/** Nothing when no call has a price: a flat line would say that they were free. */
function costPlot(points) {
  const running = points.map((point) => point.running);
  if (!running.at(-1)) return null;
  const top = axisTop(running.at(-1));
  return [
    h("h3", points.some(({ call }) => call.unknown) ? "Running cost, at least" : "Running cost"),
    plot(
      { label: "Cost so far after each call", top, tick: roughDollars, classes: "low" },
      line(running, top, "running"),
    ),
  ];
}

/**
 * One point for each billed call. `dropped` estimates what compaction keeps out of it: the sum of the falls in its
 * agent's input across each compaction so far.
 */
function contextPoints(calls) {
  const threads = new Map();
  let running = 0;
  return calls
    .filter((call) => !call.rejected)
    .map((call) => {
      running += call.dollars;
      const input = call.input ?? 0;
      const point = { call, running, input, cached: Math.min(call.cacheRead ?? 0, input), dropped: 0 };
      const key = `${call.parent}/${call.parentTool}`;
      if (!threads.has(key)) threads.set(key, { agents: new Map(), compactions: 0 });
      const thread = threads.get(key);
      if (call.agent === "compactor") thread.compactions += 1;
      if (isAnswer(call) && input) point.dropped = noteInput(thread, call);
      return point;
    });
}

function noteInput(thread, call) {
  const last = thread.agents.get(call.agent) ?? { input: 0, dropped: 0, compactions: thread.compactions };
  const fall = last.compactions < thread.compactions ? Math.max(last.input - call.input, 0) : 0;
  const dropped = last.dropped + fall;
  // A call in which the provider compacted is billed for the old history too, so the fall shows in the next one.
  const input = call.compacted && last.input ? last.input : call.input;
  thread.agents.set(call.agent, { input, dropped, compactions: thread.compactions });
  if (call.compacted) thread.compactions += 1;
  return dropped;
}

function describePoint(points, index) {
  const { call, cached } = points[index];
  const tokens = call.input === undefined ? "tokens not reported" : `${whole(call.input)} in`;
  const soFar = priceOf(points.slice(0, index + 1).map((point) => point.call));
  return dotted(
    `Call ${call.index + 1}`,
    call.agent,
    cached ? `${tokens} (${whole(cached)} cached)` : tokens,
    `${soFar} so far`,
  );
}

function contextNotes(points) {
  const [input, cached, dropped] = ["input", "cached", "dropped"].map((kind) => sum(points, (point) => point[kind]));
  const compactor = points.map(({ call }) => call).filter((call) => call.agent === "compactor");
  const paid = compactor.length ? `, for ${priceOf(compactor)} in ${count(compactor.length, "compactor call")}` : "";
  return h(
    "ul.footnotes",
    cached && h("li", `${percent(cached / input)} of ${count(input, "input token")} came from the cache.`),
    dropped && h("li", `Compaction saved about ${SHORT.format(dropped)} input tokens${paid}.`),
  );
}
