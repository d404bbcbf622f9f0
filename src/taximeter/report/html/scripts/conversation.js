// A trial as a conversation: prompts, each model call with its tools, and subagents inside the tool that ran them.

const ASIDE_TAGS = { agent: "summarises the history", judge: "grades the reply" };
const ORDINARY_STOPS = ["", "end_turn", "tool_use"];
const GAP_TAGS = {
  request: "request unknown",
  tools: "may have used other tools",
  parent: "may be a subagent’s",
  redacted: "a key was cut out",
};

function conversation(trial) {
  const turns = turnsOf(trial);
  const empty =
    !trial.turns.length && !trial.calls.length && !trial.retrievals && h("p.quiet", "No model call was metered.");
  const closing = (trial.notes ?? []).map(pooled).map(capitalised);
  return h(
    "section.conversation",
    { "aria-label": "Conversation" },
    empty,
    turns.map((turn) => turnView(turn, trial)),
    closing.length && h(`p.notice.ending.${trial.endedBy === "max_turns" ? "error" : ""}`, closing.join("\n")),
  );
}

/** A log that prices none of the agent's calls says so once, in the trial's heading, and not on every call. */
function isUnpriced(trial) {
  trial.unpriced ??= IS_PAST && callsOf(trial).every((call) => call.role !== "agent" || call.rejected || call.unpriced);
  return trial.unpriced;
}

/** Nor does a log that gives its usage on the last call alone. */
const shownPrice = (call, trial) =>
  call.unpriced && call.role === "agent" && (isUnpriced(trial) || (IS_PAST && call.input === undefined))
    ? null
    : call.price;

function turnView(turn, trial) {
  const logged = turn.prompt !== undefined;
  const billed = [...callsOfTurn(turn), ...turn.retrievals];
  const price = billed.some((call) => shownPrice(call, trial)) && priceOf(billed);
  const steps = (calls) => calls.map((call) => stepView(call, trial));
  const words = (text, block) => (text ? block(text) : h("p.quiet", noText(...turn.calls)));
  return h(
    "div.turn",
    trial.turns.length > 1 && h("h2.divider", `Turn ${turn.number}`, price && h("span", price)),
    steps(turn.before),
    logged && speech("User", "user", words(turn.prompt, textBlock)),
    turn.calls.map((call) => [askedOf(call, logged ? null : "User"), stepView(call, trial)]),
    replyStandsApart(turn) &&
      (turn.reply === null
        ? speech("Reply", "silent", silence(turn, trial))
        : speech("Reply", "", words(turn.reply, replyBlock))),
    retrievalsLine(turn.retrievals),
    steps(turn.after),
    turn.complaints.map(complaintView),
  );
}

const speech = (speaker, classes, words) => h(`div.speech.${classes}`, h("span.label", speaker), words);

function silence(turn, trial) {
  if (IS_PAST && turn.calls.some(hasTextGap)) return h("p", noText(...turn.calls));
  if (trial.endedBy === "stop_at") return h("p", "The agent was stopped before it could answer.");
  return h("p", IS_PAST ? "The transcript has no answer to this." : "The agent did not answer.");
}

function retrievalsLine(calls) {
  const what = `${count(calls.length, "call")} for ${distinct(calls, "api")}`;
  return calls.length && h("p.retrievals.quiet", dotted(what, distinct(calls, "model"), priceOf(calls)));
}

/** What prompted a call. With no `speaker` the words are on the page already, and only attachments are added. */
function askedOf(call, speaker) {
  if (isAside(call)) return null;
  return call.asked.map((message) => [
    speaker && message.role === "user" && message.text && speech(speaker, "user", textBlock(message.text)),
    message.attachments.map(attachmentView),
  ]);
}

function stepView(call, trial) {
  const classes = [agentClass(call.agent), call.complaints.length && "faulted"];
  classes.push(call.rejected && "rejected", call.unread && "unread", call.role !== "agent" && "aside");
  const reasoning = ["Reasoning ", h("span.quiet", oneLine(call.reasoning))];
  const number = call.index + 1;
  // What the simulated user wrote follows as the prompt.
  const isRepeated =
    call.role === "user" &&
    turnsOf(trial).some((turn) => turn.before.includes(call) && turn.prompt === call.text.trim());
  return h(
    `article.step.${classes.filter(Boolean).join(".")}`,
    { id: `call-${number}`, "data-call": number, "aria-label": `Call ${number}, ${agentWord(call.agent)}` },
    stepHeading(call, trial),
    call.reasoning && fold(reasoning, () => textBlock(call.reasoning), "searched"),
    call.providerTools.map((tool) => h("div.tool", toolView(tool, call))),
    !isRepeated && stepWords(call),
    call.error && textBlock(call.error, "p.call-error"),
    call.complaints.map(complaintView),
    call.tools.map((tool, index) => h("div.tool", toolView(tool, call), subagentView(callsUnder(call, index), trial))),
  );
}

function stepWords(call) {
  if (call.unseen) return h("p.quiet", "A connection to a provider that was not read. What was said in it is unknown.");
  if (call.unread) return h("p.quiet", `What was said in this call${call.api && ` to ${call.api}`} is unknown.`);
  if (!call.text)
    return call.gaps.includes("reply") && h("p.quiet", "Reply unknown: its text was not exported or kept.");
  if (!isAside(call)) return replyBlock(call.text);
  return fold(h("span.quiet", jsonInBrief(call.text)), () => replyBlock(call.text), "searched");
}

function stepHeading(call, trial) {
  const tokens =
    call.input !== undefined && `${whole(call.input)} in · ${call.output === undefined ? "?" : whole(call.output)} out`;
  const price = shownPrice(call, trial);
  const summary = [
    h(
      "span.who",
      h("span.number", String(call.index + 1)),
      agentName(call.agent),
      h("span.quiet", call.model || (call.unread && call.provider)),
      stepTags(call),
    ),
    h("span.meter", h("span.quiet", dotted(tokens, call.seconds && duration(call.seconds))), price && h("b", price)),
  ];
  const heading = fold(summary, () => callDetails(call, callsOf(trial)), "heading");
  setAttributes(heading.firstChild, { "data-stop": "", title: "What was sent, and how it was priced" });
  return heading;
}

/** A grading's own judges may be replayed. The calls that it graded were paid for earlier. */
const isReplay = (call) => call.replayed && (RUN.kind !== "grade" || call.role === "judge");

function stepTags(call) {
  return [
    isAside(call) && ASIDE_TAGS[call.role] && tag(ASIDE_TAGS[call.role]),
    call.rejected && tag(call.status ? `rejected: HTTP ${call.status}` : "not reached", "error"),
    call.unread ? tag(call.unseen ? "unseen" : "unread", "error") : call.cut && tag("cut short", "error"),
    !ORDINARY_STOPS.includes(call.stop) && tag(call.stop, "error"),
    !call.unread && call.gaps.map((gap) => GAP_TAGS[gap] && tag(GAP_TAGS[gap])),
    call.compacted && tag("compacted by the provider"),
    call.cacheRead && call.input && tag(`${percent(call.cacheRead / call.input)} cached`),
    isReplay(call) && DATA.bill.replayedCalls < DATA.bill.total.calls && tag("replayed"),
  ];
}

function subagentView(children, trial) {
  if (!children.length) return null;
  const all = withDescendants(children);
  const billed = all.filter((call) => !call.rejected).length;
  return h(
    `details.fold.subagent.${agentClass(children[0].agent)}`,
    { open: "" },
    h("summary", h("span.quiet", dotted(`${count(billed, "call")} inside`, !isUnpriced(trial) && priceOf(all)))),
    h(
      "div.nested",
      children.map((call) => [askedOf(call, null), stepView(call, trial)]),
    ),
  );
}

function complaintView({ text, isError }) {
  const label = h("span.label", isError ? "Error" : "Complaint");
  return h(`div.complaint.${isError ? "error" : "fail"}`, label, textBlock(text));
}
