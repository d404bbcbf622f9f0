// Lays a trial out as a list of events, and finds where two trials part.

/** An event has a `kind`, an `actor`, the `text` to show, and a `sameness` that is equal when nothing differs. */
function eventsOf(trial) {
  return turnsOf(trial).flatMap((turn) => {
    const events = [
      ...(turn.prompt === undefined ? [] : [trialEvent("prompt", "user", turn.prompt)]),
      ...turn.calls.flatMap(callEvents),
      ...(replyStandsApart(turn) ? [trialEvent("reply", "agent", turn.reply ?? "The agent did not answer.")] : []),
      ...turn.judges.flatMap(callEvents),
    ];
    events.at(-1)?.complaints.push(...turn.complaints);
    return events;
  });
}

function trialEvent(kind, actor, text, { call, sameness = text } = {}) {
  return { kind, actor, text, call, sameness: JSON.stringify([kind, actor, sameness]), complaints: [] };
}

/** Words that come with a tool call, and attempts that the provider rejected, are noise and not a difference. */
function callEvents(call) {
  if (call.rejected && !call.complaints.length) return [];
  const asks = call.tools.map((tool) => (tool.arguments === "{}" ? tool.name : `${tool.name} ${tool.arguments}`)).join("\n");
  const sameness = call.tools.map((tool) => [tool.name, canonical(tool.arguments)]);
  const decision = call.tools.length
    ? trialEvent("tools", call.agent, asks, { call, sameness })
    : trialEvent("answer", call.agent, call.text || call.error, { call });
  decision.complaints.push(...call.complaints);
  const results = call.tools.flatMap((tool, index) => [
    ...callsUnder(call, index).flatMap(callEvents),
    ...(tool.result === null ? [] : [trialEvent(tool.failed ? "failure" : "result", tool.name, tool.result, { call })]),
  ]);
  return [decision, ...callsUnder(call, undefined).flatMap(callEvents), ...results];
}

/** JSON with its keys in order. */
function canonical(text) {
  const value = parsedJson(text);
  if (value === undefined || /\d{16}/.test(text)) return text; // parsing would round a number that long
  const isObject = (item) => item && typeof item === "object" && !Array.isArray(item);
  const sorted = (item) => Object.keys(item).sort().map((key) => [key, item[key]]);
  return JSON.stringify(value, (_, item) => (isObject(item) ? Object.fromEntries(sorted(item)) : item));
}

/** The position of the first events that differ, or -1. */
function firstDifference(ours, theirs) {
  const longer = ours.length > theirs.length ? ours : theirs;
  return longer.findIndex((_, index) => ours[index]?.sameness !== theirs[index]?.sameness);
}

function describeDifference(one, other) {
  if (!one || !other) return "one trial ends here and the other goes on";
  const isResult = (event) => event.kind === "result" || event.kind === "failure";
  if (isResult(one) && isResult(other)) return `${one.actor} returned something else`;
  if (one.actor !== other.actor) return "the trials take different paths";
  if (one.kind !== other.kind) return `${one.actor} called a tool in one trial and answered in the other`;
  if (one.kind === "prompt") return "the prompts differ";
  if (one.kind !== "tools") return `${one.actor} answered differently`;
  const names = (event) => event.call.tools.map((tool) => tool.name).join(", ");
  return names(one) === names(other) ? `${one.actor} gave ${names(one)} other arguments` : `${one.actor} chose other tools`;
}

/** What was set up differently for the same step, up to and including the first difference. */
function setupDifferences(ours, theirs, upTo) {
  const parts = { model: "model", system: "system prompt", offered: "tools offered" };
  const found = new Set();
  ours.slice(0, upTo < 0 ? undefined : upTo + 1).forEach(({ call }, index) => {
    const other = theirs[index]?.call;
    if (!call || call.agent !== other?.agent) return;
    for (const [field, name] of Object.entries(parts)) if (call[field] !== other[field]) found.add(`${call.agent}’s ${name}`);
  });
  return [...found];
}

/** `text` in three parts: the whole words that it shares with `other` at each end, and what lies between. */
function splitAtDifference(text, other) {
  const [ours, theirs] = [text, other].map((each) => each.match(/[\p{L}\p{N}]+|./gsu) ?? []);
  const shorter = Math.min(ours.length, theirs.length);
  let [head, tail] = [0, 0];
  while (head < shorter && ours[head] === theirs[head]) head += 1;
  while (tail < shorter - head && ours.at(-1 - tail) === theirs.at(-1 - tail)) tail += 1;
  const end = ours.length - tail;
  return [ours.slice(0, head), ours.slice(head, end), ours.slice(end)].map((words) => words.join(""));
}
