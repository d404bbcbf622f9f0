// Reads what packing.py wrote. A trial's calls are unpacked when it is first shown.

const RUN = DATA.run;
const IS_SESSION = RUN.kind === "chat" || RUN.kind === "trace";
const IS_AUDIT = RUN.kind === "audit";
const IS_IMPORT = RUN.kind === "import";
// The agent's calls were made before this run, and are known only from a log or from the store.
const IS_PAST = IS_IMPORT || RUN.kind === "grade";
const CASE_NOUN = IS_IMPORT ? "trace" : "case";
// An import is named after its files, whose folders would crowd their names out.
const RUN_NAME = IS_IMPORT ? RUN.suite.replace(/(^|, )[^,]*[/\\]/g, "$1") : RUN.suite;
const POOLED_FIELDS = [
  ...["id", "agent", "model", "provider", "api", "stop", "text", "reasoning", "error"],
  ...["system", "pricedAs", "offered", "settings", "usage", "price", "rates"],
];
const BARE_CALL = { role: "agent", turn: 1, start: 0, seconds: 0, dollars: 0, gaps: [], context: [] };
const AGENT_COLOURS = 4;

const pooled = (index) => DATA.texts[index ?? 0];

/** The cases, worst first. A `key` is what a link calls a case: its name, made unique. */
const CASES = (() => {
  const seen = new Map();
  for (const item of DATA.cases) {
    seen.set(item.name, (seen.get(item.name) ?? 0) + 1);
    item.key = seen.get(item.name) > 1 ? `${item.name} (${seen.get(item.name)})` : item.name;
    for (const trial of item.trials) trial.item = item;
    item.rate = item.interval && item.passes / (item.passes + item.failures);
    item.change = item.before && item.interval ? item.rate - item.before.passes / item.before.trials : 0;
    item.flaky &&= !(item.verdict === "fail" && item.change < 0); // the gate found a regression, which is not chance
  }
  const rank = (item) => {
    if (IS_IMPORT) return 0;
    if (IS_AUDIT) return Object.keys(OUTCOME_TONES).indexOf(item.outcome);
    if (item.outcome === "recorded" || item.outcome === "measured") return 2 + item.rate;
    if (item.verdict === "fail") return item.knownFailing ? 2 : 0;
    return item.verdict === "error" ? 1 : item.failures || item.errors ? 3 : 4;
  };
  return [...DATA.cases].sort((one, other) => rank(one) - rank(other));
})();
const TRIALS = CASES.flatMap((item) => item.trials);
const hasCrashed = (trial) => trial.complaints.some(({ crash }) => crash);

function callsOf(trial) {
  trial.unpacked ??= trial.calls.map(unpackCall);
  return trial.unpacked;
}

/** Embeddings and reranks, which are billed but are no steps. */
const retrievalsOf = (trial) => (trial.retrievals ?? []).map(unpackCall);

function unpackCall(packed, index) {
  const call = { ...BARE_CALL, ...DATA.traits[packed.traits], ...packed, index };
  for (const field of POOLED_FIELDS) call[field] = pooled(call[field]);
  call.tools = (packed.tools ?? []).map(unpackTool);
  call.providerTools = (packed.providerTools ?? []).map((tool) => ({ ...unpackTool(tool), byProvider: true }));
  call.asked = (packed.asked ?? []).map(unpackMessage);
  return call;
}

function unpackTool(tool) {
  const [result, original] = ["result", "original"].map((field) => (field in tool ? pooled(tool[field]) : null));
  return { name: pooled(tool.name), arguments: pooled(tool.arguments), result, original, failed: tool.failed };
}

function unpackMessage(index) {
  const { role, text, failed, tools = [], attachments = [] } = DATA.messages[index];
  const attached = attachments.map((position) => DATA.attachments[position]);
  return { role, failed, text: pooled(text), tools: tools.map(unpackTool), attachments: attached };
}

/** Each request is an edit of the one before it in its thread, so the edits are applied from the first. */
function messagesSent(call, calls) {
  const chain = [];
  for (let link = call; link; link = calls[link.previous]) chain.push(link.sent ?? []);
  const apply = (earlier, pieces) =>
    pieces.flatMap((piece) => (Array.isArray(piece) ? earlier.slice(piece[0], piece[0] + piece[1]) : piece));
  return chain.reduceRight(apply, []).map(unpackMessage);
}

// A call's `agent` is its line in the bill, so an agent that is merely named judge is "judge (agent)".
const OWN_COLOURS = /^(main|compactor|judge|user|embeddings|rerank)$/;
const SUBAGENTS = DATA.bill.agents.map(({ name }) => name).filter((name) => !OWN_COLOURS.test(name));

/** The class that gives an agent the same colour everywhere on the page. */
function agentClass(agent) {
  if (OWN_COLOURS.test(agent)) return `agent-${agent}`;
  return `agent-${Math.max(SUBAGENTS.indexOf(agent), 0) % AGENT_COLOURS}`;
}

const agentWord = (agent) => (agent === "user" ? "simulated user" : agent);
const agentName = (agent) => h(`span.agent.${agentClass(agent)}`, agentWord(agent));
