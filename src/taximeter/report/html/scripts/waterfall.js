// When each call ran. The time between turns, which is a person's, is left out.

function waterfallCard(trial) {
  const turns = turnsOf(trial);
  const spans = timeSpans(turns);
  if (!spans.some((span) => span.call.seconds)) return null;
  const total = largest(spans, (span) => span.start + span.call.seconds);
  const replayed = spans.some((span) => isReplay(span.call));
  const waited = spans.some((span) => span.wait > 0);
  const rows = h(
    "ol.waterfall",
    { tabindex: 0, "aria-label": "Calls in time" },
    spans.map((span) => waterfallRow(span, total)),
  );
  return card(
    [
      "Timeline",
      h("span.quiet", dotted(duration(total), replayed && "replayed", turns.length > 1 && "pauses left out")),
    ],
    watching("selection", rows, () => followSelection(rows, spans)),
    waited &&
      legend([
        ["model", "model call"],
        ["wait", "tools, until the agent’s next call"],
      ]),
  );
}

/** Marks the selected call's row, and scrolls the list, but not the page, to it. */
function followSelection(rows, spans) {
  rows.querySelector("[aria-current]")?.removeAttribute("aria-current");
  const number = rows.isConnected && selectedCall();
  const row = rows.children[spans.findIndex(({ call }) => call.index + 1 === number)];
  if (!row) return;
  row.firstChild.setAttribute("aria-current", "step");
  const place = row.offsetTop - rows.scrollTop;
  if (place < 0 || place + row.offsetHeight > rows.clientHeight) rows.scrollTop = row.offsetTop - 2 * row.offsetHeight;
}

/** A grading's judges ran long after the conversation did. */
const isOfItsTime = (call) => RUN.kind !== "grade" || call.role !== "judge";

function timeSpans(turns) {
  let elapsed = 0;
  return turns.flatMap((turn) => {
    const calls = callsOfTurn(turn).filter(isOfItsTime);
    const began = calls.reduce((earliest, call) => Math.min(earliest, call.start), Infinity);
    const following = new Map(calls.map((call) => [call.previous, call]));
    const spans = calls.map((call) => {
      const next = call.tools.length && following.get(call.index);
      return { call, start: elapsed + call.start - began, wait: next ? next.start - call.start - call.seconds : 0 };
    });
    elapsed += largest(calls, (call) => call.start + call.seconds - began);
    return spans;
  });
}

function waterfallRow({ call, start, wait }, total) {
  const stretch = (classes, from, seconds) =>
    h(`span.${classes}`, { "--from": from / total, "--length": seconds / total });
  const doing = call.rejected ? "rejected" : call.tools.map((tool) => tool.name).join(", ");
  return h(
    "li",
    h(
      `button.${agentClass(call.agent)}.${call.rejected ? "rejected" : ""}`,
      {
        type: "button",
        tabindex: -1,
        title: dotted(doing, !call.unpriced && call.price),
        onclick: () => goToCall(call.index + 1),
      },
      h("span.number", String(call.index + 1)),
      h("span.clipped", { "--depth": call.depth }, agentWord(call.agent), " ", h("span.quiet", doing)),
      h("span.track", stretch("model", start, call.seconds), wait > 0 && stretch("wait", start + call.seconds, wait)),
      h("span.quiet", call.seconds && duration(call.seconds)),
    ),
  );
}
