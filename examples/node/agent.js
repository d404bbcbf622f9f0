// The official Anthropic SDK. The prompt comes on stdin and the reply goes to stdout; --stream streams each call.
import { readFileSync } from "node:fs";
import { text } from "node:stream/consumers";
import Anthropic from "@anthropic-ai/sdk";

const FACTS = ["Nimbus Labs was founded by Dara Okonkwo.", "Nimbus Labs makes weather balloons."];
const MAX_STEPS = 10;
const client = new Anthropic();

const send = (request) =>
  process.argv.includes("--stream") ? client.messages.stream(request).finalMessage() : client.messages.create(request);

async function runAgent(system, tool, messages) {
  const { run, ...definition } = tool;
  for (let step = 0; step < MAX_STEPS; step++) {
    const { content } = await send({ model: "claude-haiku-4-5", max_tokens: 1024, system, tools: [definition], messages });
    const uses = content.filter((block) => block.type === "tool_use");
    if (uses.length === 0) return content.map((block) => block.text).join("");
    const results = uses.map(async (use) => ({ type: "tool_result", tool_use_id: use.id, content: await run(use.input) }));
    messages.push({ role: "assistant", content }, { role: "user", content: await Promise.all(results) });
  }
  throw new Error(`no answer after ${MAX_STEPS} steps`);
}

const search = {
  name: "search",
  description: "Search the company's documents.",
  input_schema: { type: "object", properties: { query: { type: "string" } }, required: ["query"] },
  run: ({ query }) => {
    const words = query.toLowerCase().split(/\s+/);
    return FACTS.filter((fact) => words.some((word) => fact.toLowerCase().includes(word))).join("\n");
  },
};

const research = {
  name: "research",
  description: "Ask the researcher about Nimbus Labs.",
  input_schema: { type: "object", properties: { question: { type: "string" } }, required: ["question"] },
  run: ({ question }) => runAgent("Answer from the documents that you find.", search, [{ role: "user", content: question }]),
};

const historyFile = process.env.TAXIMETER_HISTORY_FILE;
const history = historyFile ? JSON.parse(readFileSync(historyFile, "utf8")) : [];
const messages = [...history, { role: "user", content: (await text(process.stdin)).trim() }];
console.log(await runAgent("Pass questions about the company to the researcher.", research, messages));
