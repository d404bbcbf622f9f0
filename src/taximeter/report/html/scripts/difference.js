// Lays a trial out as a list of events, and finds where two trials part.

const MOST_ALIGNED_PAIRS = 4_000_000;

/** Events with one `shape` are the same sort of step, and those with one `sameness` do not differ at all. */
function eventsOf(trial) {
  return turnsOf(trial).flatMap((turn) => {
    const events = [
      ...(turn.prompt === undefined ? [] : [trialEvent("prompt", "user", turn.prompt)]),
      ...turn.calls.flatMap(callEvents),
      ...(replyStandsApart(turn) ? [trialEvent("reply", "agent", turn.reply ?? "The agent did not answer.")] : []),
      ...turn.after.filter((call) => call.role === "judge").flatMap(callEvents),
    ];
    events.at(-1)?.complaints.push(...turn.complaints);
    return events;
  });
}

function trialEvent(kind, actor, text, { call, names = "", sameness = text } = {}) {
  const shape = JSON.stringify([kind === "failure" ? "result" : kind, actor, names]);
  return { kind, actor, text, call, names, shape, sameness: JSON.stringify([shape, kind, sameness]), complaints: [] };
}

/** Words that come with a tool call, and attempts that the provider rejected, are noise and not a difference. */
function callEvents(call) {
  if (call.rejected && !call.complaints.length) return [];
  const decision = call.tools.length
    ? toolsEvent(call, call.tools)
    : trialEvent("answer", call.agent, call.text || call.error, { call });
  decision.complaints.push(...call.complaints);
  return [
    ...call.providerTools.flatMap((tool) => [toolsEvent(call, [tool]), ...resultEvents(call, tool, [])]),
    decision,
    ...call.tools.flatMap((tool, index) => resultEvents(call, tool, callsUnder(call, index).flatMap(callEvents))),
  ];
}

function toolsEvent(call, tools) {
  const ask = (tool) => (tool.arguments === "{}" ? tool.name : `${tool.name} ${lettersDecoded(tool.arguments)}`);
  const names = tools.map((tool) => tool.name).join(", ");
  const sameness = tools.map((tool) => canonical(tool.arguments));
  return trialEvent("tools", call.agent, tools.map(ask).join("\n"), { call, names, sameness });
}

function resultEvents(call, tool, inside) {
  if (tool.result === null) return inside;
  const result = trialEvent(tool.failed ? "failure" : "result", tool.name, lettersDecoded(tool.result), { call });
  return [...inside, { ...result, relayed: inside.length > 0 && !tool.failed }];
}

/** JSON with its keys in order. */
function canonical(text) {
  const value = parsedJson(text);
  if (value === undefined || /\d{16}/.test(text)) return text; // parsing would round a number that long
  const isObject = (item) => item && typeof item === "object" && !Array.isArray(item);
  const sorted = (item) =>
    Object.keys(item)
      .sort()
      .map((key) => [key, item[key]]);
  return JSON.stringify(value, (_, item) => (isObject(item) ? Object.fromEntries(sorted(item)) : item));
}

/** Pairs of events, lined up by shape as a diff would, so that one extra step does not shift all that follow. */
function aligned(ours, theirs) {
  const shared = sharedShapes(ours, theirs);
  const pairs = [];
  let [i, j] = [0, 0];
  while (i < ours.length || j < theirs.length) {
    const [one, other] = [ours[i], theirs[j]];
    if (one && other && (one.shape === other.shape || shared(i + 1, j + 1) === shared(i, j))) {
      pairs.push([ours[i++], theirs[j++]]);
    } else if (one && (!other || shared(i + 1, j) >= shared(i, j + 1))) pairs.push([ours[i++], undefined]);
    else pairs.push([undefined, theirs[j++]]);
  }
  return pairs;
}

/** (i, j) => the length of the longest common subsequence from there on. Huge trials are paired in plain order. */
function sharedShapes(ours, theirs) {
  if (ours.length * theirs.length > MOST_ALIGNED_PAIRS) return () => 0;
  const table = Array.from({ length: ours.length + 1 }, () => new Uint16Array(theirs.length + 1));
  for (let i = ours.length - 1; i >= 0; i -= 1) {
    for (let j = theirs.length - 1; j >= 0; j -= 1) {
      const alike = ours[i].shape === theirs[j].shape;
      table[i][j] = alike ? table[i + 1][j + 1] + 1 : Math.max(table[i + 1][j], table[i][j + 1]);
    }
  }
  return (i, j) => table[i][j];
}

const differs = ([one, other]) => one?.sameness !== other?.sameness;

function differsInDeed(pair) {
  // What a subagent's tool returns is that subagent's words.
  const isWording = ({ kind, relayed }) => ["prompt", "answer", "reply"].includes(kind) || relayed;
  return differs(pair) && !(pair[0]?.shape === pair[1]?.shape && pair.every(isWording));
}

function describeStep({ kind, actor, names }) {
  if (kind === "tools") return `${actor} called ${names}`;
  return `${actor} ${{ prompt: "spoke", result: "returned", failure: "failed" }[kind] ?? "answered"}`;
}

function describeDifference([one, other], trials) {
  if (!one || !other) return `${describeStep(one ?? other)} only in trial ${trials[one ? 0 : 1].number}`;
  if (one.shape !== other.shape) {
    const bothDecided = one.actor === other.actor && (one.names || other.names);
    const choice = (event) => (event.names ? `called ${event.names}` : "answered");
    return bothDecided
      ? `${one.actor} ${choice(one)} in one trial and ${choice(other)} in the other`
      : `${describeStep(one)} in one trial, and ${describeStep(other)} in the other`;
  }
  if (one.kind === "prompt") return "the prompts differ";
  if (one.kind === "tools") return `${one.actor} gave ${one.names} other arguments`;
  return `${one.actor} ${one.kind === "result" || one.kind === "failure" ? "returned something else" : "answered differently"}`;
}

/** What the same agent was set up with differently in the two trials. */
function setupDifferences(pairs) {
  const parts = { model: "model", system: "system prompt", offered: "tools offered" };
  const found = new Set();
  for (const [one, other] of pairs.map((pair) => pair.map((event) => event?.call))) {
    if (!one || one.agent !== other?.agent) continue;
    for (const [field, name] of Object.entries(parts))
      if (one[field] !== other[field]) found.add(`${one.agent}’s ${name}`);
  }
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
