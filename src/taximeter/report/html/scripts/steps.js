// Arranges a trial's calls as turns and a tree, for the conversation, the waterfall and the comparison.

/** The calls in `calls` that ran under a call's tool, or under the call itself when `toolIndex` is undefined. */
const callsUnder = (call, toolIndex) => call.children.filter((child) => child.parentTool === toolIndex);
const withDescendants = (calls) => calls.flatMap((call) => [call, ...withDescendants(call.children)]);
const isAnswer = (call) => !call.rejected && call.agent !== "judge" && call.agent !== "compactor";

/**
 * Turns, each with its top-level `calls`, then its `judges`, and the complaints that name no call.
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
    calls: [],
    judges: [],
    complaints: [],
  }));
  const turnNumbered = (number) => turns[number - 1] ?? turns.at(-1);
  const calls = callsOf(trial);
  for (const call of calls) {
    const parent = calls[call.parent];
    Object.assign(call, { children: [], complaints: [], depth: parent ? parent.depth + 1 : 0 });
    if (parent) parent.children.push(call);
    else turnNumbered(call.turn)[call.agent === "judge" ? "judges" : "calls"].push(call);
  }
  for (const { text, call, turn } of trial.complaints) {
    (calls[call] ?? turnNumbered(turn)).complaints.push({ text, isError: IS_SESSION || trial.verdict === "error" });
  }
  trial.arranged = turns;
  return turns;
}

/** Whether the agent's reply needs showing apart, because it is not what the model last said. */
function replyStandsApart(turn) {
  return turn.prompt !== undefined && turn.reply?.trim() !== turn.calls.findLast(isAnswer)?.text.trim();
}
