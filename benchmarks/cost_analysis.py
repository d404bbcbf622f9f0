"""How long the split by content and the savings take, and how that grows with the number of calls.

python benchmarks/cost_analysis.py [--calls 10000]
"""

import argparse
import gc
import time
from collections.abc import Iterator
from decimal import Decimal

from taximeter.costs.analysis import CostAnalysis
from taximeter.costs.savings import Savings
from taximeter.records import CacheBreakpoint, Call, Message, ToolCall, ToolSpec

RATES = {"input": Decimal(3), "output": Decimal(15), "cache_read": Decimal("0.3"), "cache_write": Decimal("3.75")}
POLICY = "Answer politely, and check the order before any refund.\n" * 150
TOOLS = tuple(ToolSpec(f"tool_{number}", "Finds things. " * 20) for number in range(20))
HEAD_TOKENS, STEP_TOKENS, OUTPUT_TOKENS = 3500, 120, 20


def conversation(number: int, calls: int, clock: bool) -> Iterator[Call]:
    """An agent loop with a breakpoint on its last block. With a clock in its system prompt, it never reads."""
    messages = (Message("user", f"Where is order {number}?"),)
    for step in range(calls):
        at = number * calls + step
        asked = ToolCall(f"tool_{step % 8}", {"page": step}, f"call_{at}")
        sent = HEAD_TOKENS + step * STEP_TOKENS
        read = 0 if clock or not step else sent - STEP_TOKENS
        cost = read * RATES["cache_read"] + (sent - read) * RATES["cache_write"] + OUTPUT_TOKENS * RATES["output"]
        yield Call(
            model="claude-sonnet-4-5",
            api="messages",
            started_at=at,
            system=f"It is {at} o'clock.\n{POLICY}" if clock else POLICY,
            offered_tools=TOOLS,
            messages=messages,
            cache_breakpoints=(CacheBreakpoint("messages", len(messages) - 1),),
            tool_calls=(asked,),
            input_tokens=sent,
            cache_read_tokens=read,
            cache_write_tokens=sent - read,
            output_tokens=OUTPUT_TOKENS,
            rates=RATES,
            cost=cost / 1_000_000,
        )
        result = Message("tool", f"{at} ".ljust(400, "r"), tool_call_id=asked.id)
        messages += (Message("assistant", tool_calls=(asked,)), result)


def cpu_seconds(calls: int, length: int, clock: bool) -> float:
    traces = [(f"case {n}", list(conversation(n, length, clock))) for n in range(calls // length)]
    gc.collect()  # or the analysis would be charged for the first collection of its input
    started = time.process_time()
    analysis = CostAnalysis(traces)
    rows, savings = analysis.by_content(), Savings(analysis)
    seconds = time.process_time() - started
    assert sum(row.cost.dollars for row in rows.values()) == analysis.cost.dollars
    assert clock == any(finding.kind == "unstable_prefix" for finding in savings.findings)
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", type=int, default=10_000)
    gc.set_threshold(20_000)  # as the command does
    most = parser.parse_args().calls
    print(f"| CPU seconds | {most // 4:,} calls | {most:,} calls | ratio, 4 if linear |\n|---|---|---|---|")
    for clock in (False, True):
        for name, length in (("conversations of 10 calls", 10), ("one conversation", None)):
            few, many = (cpu_seconds(calls, length or calls, clock) for calls in (most // 4, most))
            print(f"| {name}{', a clock in the prompt' * clock} | {few:.2f} | {many:.2f} | {many / few:.1f} |")


if __name__ == "__main__":
    main()
