// A trial as a conversation: prompts, each model call with its tools, and subagents inside the tool that ran them.

const STEP_ROLES = { compactor: "summarises the history", judge: "grades the reply" };
const LONG_CONVERSATION = 40;
const ORDINARY_STOPS = ["", "end_turn", "tool_use"];

function conversation(trial) {
  const turns = turnsOf(trial);
  const empty = !trial.turns.length && !trial.calls.length && h("p.quiet", "No model call was metered.");
  const length = trial.calls.length > LONG_CONVERSATION ? "long" : "";
  return h(
    `section.conversation.${length}`,
    { "aria-label": "Conversation" },
    empty,
    turns.map((turn) => turnView(turn, trial)),
  );
}

function turnView(turn, trial) {
  const calls = callsOf(trial);
  const logged = turn.prompt !== undefined;
  const price = priceOf(withDescendants([...turn.calls, ...turn.judges]));
  return h(
    "div.turn",
    trial.turns.length > 1 && h("h2.divider", `Turn ${turn.number}`, h("span", price)),
    logged && speech("User", turn.prompt, "user"),
    turn.calls.map((call) => [askedOf(call, logged ? null : "User"), stepView(call, calls)]),
    replyStandsApart(turn) &&
      speech("Reply", turn.reply ?? "The agent did not answer.", turn.reply === null ? "silent" : ""),
    turn.judges.map((call) => stepView(call, calls)),
    turn.complaints.map(complaintView),
  );
}

function speech(speaker, text, classes) {
  return h(`div.speech.${classes}`, h("span.label", speaker), text ? textBlock(text) : h("p.quiet", "No text"));
}

/** What prompted a call. With no `speaker` the words are on the page already, and only attachments are added. */
function askedOf(call, speaker) {
  if (Object.hasOwn(STEP_ROLES, call.agent)) return null;
  return call.asked.map((message) => [
    speaker && message.role === "user" && message.text && speech(speaker, message.text, "user"),
    message.attachments.map(attachmentView),
  ]);
}

function stepView(call, calls) {
  const isAside = call.agent === "compactor" || call.agent === "judge";
  const words =
    call.text &&
    (isAside ? fold(h("span.quiet", oneLine(call.text)), () => textBlock(call.text)) : textBlock(call.text));
  const classes = [agentClass(call.agent), call.rejected && "rejected", call.complaints.length && "faulted"];
  return h(
    `article.step.${classes.filter(Boolean).join(".")}`,
    { id: `call-${call.index + 1}`, "aria-label": `Call ${call.index + 1}, ${call.agent}` },
    stepHeading(call, calls),
    call.reasoning && fold(["Reasoning ", h("span.quiet", oneLine(call.reasoning))], () => textBlock(call.reasoning)),
    words,
    call.error && textBlock(call.error, "p.call-error"),
    call.complaints.map(complaintView),
    call.tools.map((tool, index) => h("div.tool", toolView(tool), subagentView(callsUnder(call, index), calls))),
    subagentView(callsUnder(call, undefined), calls),
  );
}

function stepHeading(call, calls) {
  const tokens =
    call.input !== undefined && `${whole(call.input)} in · ${call.output === undefined ? "?" : whole(call.output)} out`;
  const summary = [
    h(
      "span.who",
      h("span.number", String(call.index + 1)),
      agentName(call.agent),
      h("span.quiet", call.model),
      stepTags(call),
    ),
    h("span.meter", h("span.quiet", dotted(tokens, call.seconds && duration(call.seconds))), h("b", call.price)),
  ];
  const heading = fold(summary, () => callDetails(call, calls), "heading");
  setAttributes(heading.firstChild, { "data-stop": "", title: "What was sent, and how it was priced" });
  return heading;
}

function stepTags(call) {
  return [
    Object.hasOwn(STEP_ROLES, call.agent) && tag(STEP_ROLES[call.agent]),
    call.rejected && tag(call.status ? `rejected: HTTP ${call.status}` : "not reached", "error"),
    call.cut && tag("cut short", "error"),
    !ORDINARY_STOPS.includes(call.stop) && tag(call.stop, "error"),
    call.compacted && tag("compacted by the provider"),
    call.cacheRead && call.input && tag(`${percent(call.cacheRead / call.input)} cached`),
    call.replayed && DATA.bill.replayedCalls < DATA.bill.total.calls && tag("replayed"),
  ];
}

function toolView(tool) {
  const outcome = tool.result === null ? "no result was sent" : oneLine(tool.result);
  const summary = [
    h("code.tool-name", tool.name),
    tool.failed && tag("error", "fail"),
    h("code", argumentsInBrief(tool.arguments)),
    outcome && h("span.result.quiet", `→ ${outcome}`),
  ];
  const details = () => [
    h("span.label", "Arguments"),
    codeBlock(indented(tool.arguments) || "No text"),
    tool.result !== null && [h("span.label", "Result"), codeBlock(indented(tool.result) || "No text")],
  ];
  return fold(summary, details, "tool-call");
}

/** `{"city": "Paris"}` as `city: "Paris"`. */
function argumentsInBrief(text) {
  if (!text.startsWith("{") || parsedJson(text) === undefined) return oneLine(text);
  const unquoteKey = (string, colon) => (colon && /^"\w+":$/.test(string) ? string.replaceAll('"', "") : string);
  return oneLine(text.slice(1, -1)).replace(/"(?:[^"\\]|\\.)*"(:)?/g, unquoteKey);
}

function subagentView(children, calls) {
  if (!children.length) return null;
  const all = withDescendants(children);
  const billed = all.filter((call) => !call.rejected).length;
  return h(
    `details.fold.subagent.${agentClass(children[0].agent)}`,
    { open: "" },
    h("summary", h("span.quiet", dotted(`${count(billed, "call")} inside`, priceOf(all)))),
    h(
      "div.nested",
      children.map((call) => [askedOf(call, null), stepView(call, calls)]),
    ),
  );
}

function complaintView({ text, isError }) {
  const label = h("span.label", isError ? "Error" : "Complaint");
  return h(`div.complaint.${isError ? "error" : "fail"}`, label, textBlock(text));
}

/** Moves to a call, and puts it in the address so that the link can be passed on. */
function goToCall(number) {
  const heading = document.getElementById(`call-${number}`)?.querySelector("summary");
  if (!heading) return;
  const query = new URLSearchParams(location.hash.slice(1));
  query.set("call", number);
  history.replaceState(null, "", `#${query}`);
  for (let outer = heading.closest(".subagent"); outer; outer = outer.parentElement.closest(".subagent"))
    outer.open = true;
  moveTo(heading);
}
