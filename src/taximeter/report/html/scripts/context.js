// Context tokens and running cost, call by call.

function contextCard(trial) {
  const points = contextPoints(callsOf(trial));
  // A transcript with no usage would be drawn as free, beside the judges that read it.
  const own = points.filter(({ call }) => call.role === "agent");
  if (own.length && own.every(({ call }) => call.unpriced && !call.input)) return null;
  const contents = contentSeries(points);
  const plots = [contentPlot(points, contents), tokensPlot(points, contents.length > 0), costPlot(points)];
  if (!plots.some(Boolean)) return null;
  const label = "Context and cost by call; the arrow keys pick a call and Enter goes to it";
  const figure = h("figure.chart.clickable", { "aria-label": label }, plots);
  const pick = pickable(figure, points.length, {
    describe: (index) => [describePoint(points, index), describeContent(points[index].call, contents)],
    choose: (index) => goToCall(points[index].call.index + 1),
  });
  watching("selection", figure, () => {
    const selected = figure.isConnected ? points.findIndex(({ call }) => call.index + 1 === selectedCall()) : -1;
    const lastAnswer = points.findLastIndex(({ call }) => isAnswer(call));
    pick(selected < 0 ? lastAnswer : selected);
    figure.classList.toggle("marking", selected >= 0);
  });
  const section = card("Context and cost", figure, contextNotes(points, retrievalsOf(trial)));
  section.classList.add("context");
  return section;
}

/** Under the chart by content it is drawn lower, and only if it adds something. */
function tokensPlot(points, isSecond) {
  const mostSent = largest(points, (point) => point.input);
  if (!mostSent) return null;
  // In a long chat the savings would flatten what was really sent, so they may run off the top.
  const mostUncompacted = largest(points, (point) => point.input + point.dropped);
  const top = axisTop(Math.min(mostUncompacted, 2 * mostSent));
  const series = (classes, span) => bars(points, top, classes, span);
  const agents = [...new Set(points.map(({ call }) => call.agent))];
  if (isSecond && agents.length < 2 && !points.some((point) => point.cached || point.dropped)) return null;
  const agentBars = (agent) =>
    series(`fresh ${agentClass(agent)}`, (point) => (point.call.agent === agent ? [point.cached, point.input] : null));
  return [
    h("h3", "Tokens sent"),
    plot(
      { label: "Input tokens of each call", top, tick: SHORT.format, classes: isSecond ? "low" : "" },
      series("dropped", (point) => [point.input, point.input + point.dropped]),
      series("cached", (point) => [0, point.cached]),
      agents.map(agentBars),
    ),
    legend([
      ...agents.map((agent) => [agentClass(agent), agentWord(agent)]),
      points.some((point) => point.cached) && ["cached", "from the cache"],
      points.some((point) => point.dropped) && ["dropped", "saved by compaction"],
    ]),
  ];
}

/** Nothing when no call has a price: a flat line would say that they were free. */
function costPlot(points) {
  const running = points.map((point) => point.running);
  if (!running.at(-1) || running.length < 2) return null;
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
 * agent's input across each compaction of this conversation so far.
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
      if (!threads.has(key)) threads.set(key, { agents: new Map(), compactions: 0, compactedInTurn: null });
      const thread = threads.get(key);
      if (isCompactor(call)) Object.assign(thread, { compactions: thread.compactions + 1, compactedInTurn: call.turn });
      if (isAnswer(call) && input) point.dropped = noteInput(thread, call);
      return point;
    });
}

const messageCount = (call) => sum(call.sent ?? [], (piece) => (Array.isArray(piece) ? piece[1] : 1));

/** Whether the history is back to how a conversation opens, as after `/new`, with no compaction to explain it. */
function startsAfresh(call, last, thread) {
  if (thread.compactedInTurn === call.turn) return false;
  // With no messages kept, or with a history that the provider holds, only the tokens tell.
  const isHidden = !call.sent || /"(previous_response_id|conversation)": ["{]/.test(call.settings);
  if (isHidden) return call.input < last.input && last.compactions === thread.compactions;
  return messageCount(call) <= last.opensWith;
}

function noteInput(thread, call) {
  const earlier = thread.agents.get(call.agent);
  const opening = { input: 0, dropped: 0, compactions: thread.compactions, opensWith: messageCount(call) };
  const last = !earlier || startsAfresh(call, earlier, thread) ? opening : earlier;
  const fall = last.compactions < thread.compactions ? Math.max(last.input - call.input, 0) : 0;
  const dropped = last.dropped + fall;
  // A call in which the provider compacted is billed for the old history too, so the fall shows in the next one.
  const input = call.compacted && last.input ? last.input : call.input;
  thread.agents.set(call.agent, { ...last, input, dropped, compactions: thread.compactions });
  thread.compactedInTurn = null;
  if (call.compacted) thread.compactions += 1;
  return dropped;
}

function describePoint(points, index) {
  const { call, cached } = points[index];
  const tokens = call.input === undefined ? "tokens not reported" : `${whole(call.input)} in`;
  const soFar = priceOf(points.slice(0, index + 1).map((point) => point.call));
  return dotted(
    `Call ${call.index + 1}`,
    agentWord(call.agent),
    cached ? `${tokens} (${whole(cached)} cached)` : tokens,
    soFar !== "cost unknown" && `${soFar} so far`,
  );
}

function contextNotes(points, retrievals) {
  const [input, cached, dropped] = ["input", "cached", "dropped"].map((kind) => sum(points, (point) => point[kind]));
  const compactor = points.map(({ call }) => call).filter(isCompactor);
  const paid = compactor.length ? `, for ${priceOf(compactor)} in ${count(compactor.length, "compactor call")}` : "";
  return footnotes([
    cached && `${percent(cached / input)} of ${count(input, "input token")} came from the cache.`,
    dropped && `Compaction saved about ${SHORT.format(dropped)} input tokens${paid}.`,
    retrievals.length && `Embeddings and reranks are not drawn: ${priceOf(retrievals)} more.`,
  ]);
}
