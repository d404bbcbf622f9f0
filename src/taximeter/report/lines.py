"""The one-line forms of a call and a total."""

import json
from collections.abc import Iterable
from decimal import Decimal

from taximeter.records import MAIN, Call, Cost, Run, format_dollars
from taximeter.records.call import UNSEEN, is_retrieval
from taximeter.report.text import one_line
from taximeter.wording import counted


def trace_line(call: Call) -> str:
    """`[trace] stop=tool_use tools=calculator tokens=312+47 cost=$0.000547`, then any extra facts."""
    tag = "trace" if call.agent == MAIN else f"{one_line(call.agent.replace(']', ')'), 64)}:trace"
    tools = ",".join(map(_word, call.tools)) or "-"
    line = f"[{tag}] stop={_word(call.stop_reason or '-')} tools={tools} tokens={_tokens(call)} cost={_cost(call)}"
    return " ".join([line, *_facts(call)])


def session_total(trace: Iterable[Call]) -> str:
    return total_line(Cost.of(trace))


def total_line(cost: Cost) -> str:
    line = f"[trace] session total: {cost.calls} model call{'' if cost.calls == 1 else 's'}, {cost}"
    return with_facts(line, cost_facts(cost))


def amount(cost: Cost) -> str:
    """For a part of a bill, where a lower bound of nothing says nothing. A total always reads "at least"."""
    return str(cost) if cost.complete or cost.dollars else "unknown"


def cost_phrase(cost: Cost) -> str:
    """The amount, where no word beside it says that it is a cost."""
    return amount(cost).replace("unknown", "cost unknown")


def cost_facts(cost: Cost, not_spent: str = "replayed") -> list[str]:
    """What a total alone does not say."""
    facts = []
    if cost.spent != cost.dollars:
        facts.append(f"{format_dollars(cost.spent)} spent, {format_dollars(cost.dollars - cost.spent)} {not_spent}")
    if cost.unknown:
        facts.append(f"{counted(cost.unknown, 'call')} unpriced or cut")
    return facts


def run_cost_facts(run: Run) -> list[str]:
    """The calls that `grade` reads were paid for when they were made, and nothing replayed them."""
    return cost_facts(run.cost, "paid earlier" if run.kind == "grade" else "replayed")


def with_facts(line: str, facts: list[str]) -> str:
    return f"{line} ({'; '.join(facts)})" if facts else line


def _word(text: str) -> str:
    """Quoted if it could be mistaken for several fields."""
    word = one_line(text, 128)
    return json.dumps(word, ensure_ascii=False) if not word or " " in word or "," in word else word


def _tokens(call: Call) -> str:
    if call.rejected:
        return "0+0"
    return "+".join("?" if count is None else str(count) for count in (call.input_tokens, call.output_tokens))


def _cost(call: Call) -> str:
    if call.rejected:
        return format_dollars(Decimal(0))
    if call.cost is None or not (call.cost or call.complete):
        return "unknown"
    return format_dollars(call.cost)


def _facts(call: Call) -> list[str]:
    by_provider = ",".join(_word(used.name) for used in call.provider_tool_calls)
    changed = ",".join(_word(asked.name) for asked in call.tool_calls if asked.original_result is not None)
    facts = [
        (is_retrieval(call), call.api),
        (call.api == UNSEEN, "unseen"),
        (call.api.startswith("/"), "unread"),
        (by_provider, f"provider_tools={by_provider}"),
        (changed, f"changed_results={changed}"),
        (call.cache_read_tokens, f"cached={call.cache_read_tokens}"),
        (call.cache_write_tokens, f"cache_write={call.cache_write_tokens}"),
        (call.compacted, "compacted"),
        (call.cost == 0 and call.complete and not call.rejected, "free"),
        (not call.complete and not call.rejected, "incomplete"),
        (call.attribution == "none", "unowned"),
        (call.rejected, "rejected"),
        (call.status is not None and call.status >= 400, f"status={call.status}"),
        (call.error, f"error={_word(call.error) if call.error else ''}"),
    ]
    return [fact for applies, fact in facts if applies]
