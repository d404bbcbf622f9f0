"""The same agent as taximeter's `Agent`."""

from workload import MAX_TOKENS, MODEL, RESEARCH, RESEARCHER_SYSTEM, SYSTEM, calculator, search

from taximeter import Agent

researcher = Agent(system=RESEARCHER_SYSTEM, tools=[search], max_tokens=MAX_TOKENS)
agent = Agent(
    f"anthropic:{MODEL}",
    system=SYSTEM,
    tools=[calculator, researcher.as_tool("research", RESEARCH)],
    max_tokens=MAX_TOKENS,
)
