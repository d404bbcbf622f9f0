// Arranges a trial's calls as turns and a tree, for the conversation, the waterfall and the comparison.

/** The calls that ran under a call's tool. */
const callsUnder = (call, toolIndex) => call.children.filter((child) => child.parentTool === toolIndex);
const withDescendants = (calls) => calls.flatMap((call) => [call, ...withDescendants(call.children)]);
const isCompactor = (call) => call.role === "agent" && call.agent === "compactor";
const isAside = (call) => call.role !== "agent" || isCompactor(call);
const isAnswer = (call) => !call.rejected && !call.unread && !isAside(call);
const hasTextGap = (call) => call.gaps.includes("request") || call.gaps.includes("reply");
const noText = (...calls) => (calls.some(hasTextGap) ? "Unknown: the text was not exported or kept" : "No text");
const callsOfTurn = (turn) => withDescendants([...turn.before, ...turn.calls, ...turn.after]);

/**
 * Turns, each with the agent's top-level `calls`, and the complaints that name no call. The simulated user's calls
 * come `before` the prompt that they wrote. Judges, and a user who reads the reply and leaves, come `after`.
 * A trial that logged no turns is one turn with no prompt.
 */
function turnsOf(trial) {
  if (trial.arranged) return trial.arranged;
  const logged = trial.turns.map(({ prompt, reply }) => ({
    prompt: pooled(prompt),
    reply: reply === null ? null : pooled(reply),
  }));
  const turns = (logged.length ? logged : [{}]).map((turn, index) => ({
    ...turn,
    number: index + 1,
    before: [],
    calls: [],
    after: [],
    retrievals: [],
    complaints: [],
  }));
  const turnNumbered = (number) => turns[number - 1] ?? turns.at(-1);
  const calls = callsOf(trial);
  for (const call of calls) {
    const parent = calls[call.parent];
    Object.assign(call, { children: [], complaints: [], depth: parent ? parent.depth + 1 : 0 });
    if (parent) parent.children.push(call);
    else placeInTurn(call, turnNumbered(call.turn), turns[call.turn]);
  }
  for (const call of retrievalsOf(trial)) turnNumbered(call.turn).retrievals.push(call);
  // A transcript's last message may have no answer, and then no check has read it.
  const lastChecked = IS_PAST ? turns.findLast((turn) => turn.reply !== null)?.number : null;
  for (const { text, call, turn } of trial.complaints) {
    const isError = IS_SESSION || trial.verdict !== "fail";
    (calls[call] ?? turnNumbered(turn ?? lastChecked)).complaints.push({ text: pooled(text), isError });
  }
  trial.arranged = turns;
  return turns;
}

/** The simulated user writes a prompt before its turn has begun, so the call has the number of the turn before. */
function placeInTurn(call, turn, next) {
  if (call.role !== "user") return (call.role === "agent" ? turn.calls : turn.after).push(call);
  const opens = turn.number === 1 && !turn.calls.length && turn.before.every((each) => each.rejected);
  (opens ? turn.before : (next?.before ?? turn.after)).push(call);
}

/** Whether the agent's reply needs showing apart, because it is not what the model last said. */
function replyStandsApart(turn) {
  if (turn.prompt === undefined) return false;
  return turn.reply === null || turn.reply.trim() !== turn.calls.findLast(isAnswer)?.text.trim();
}
