// Vercel's AI SDK on Claude. The prompt comes on stdin and the reply goes to stdout. The subagent runs in a tool.
import { text } from "node:stream/consumers";
import { anthropic } from "@ai-sdk/anthropic";
import { ToolLoopAgent, tool } from "ai";
import { z } from "zod";

const FACTS = ["Nimbus Labs was founded by Dara Okonkwo.", "Nimbus Labs makes weather balloons."];
const model = anthropic("claude-haiku-4-5");

const search = tool({
  description: "Search the company's documents.",
  inputSchema: z.object({ query: z.string() }),
  execute: ({ query }) => {
    const words = query.toLowerCase().split(/\s+/);
    return FACTS.filter((fact) => words.some((word) => fact.toLowerCase().includes(word))).join("\n");
  },
});
const researcher = new ToolLoopAgent({ model, instructions: "Answer from the documents that you find.", tools: { search } });

const research = tool({
  description: "Ask the researcher about Nimbus Labs.",
  inputSchema: z.object({ question: z.string() }),
  execute: async ({ question }) => (await researcher.generate({ prompt: question })).text,
});
const instructions = "Pass questions about the company to the researcher.";
const assistant = new ToolLoopAgent({ model, instructions, tools: { research } });

console.log((await assistant.generate({ prompt: (await text(process.stdin)).trim() })).text);
