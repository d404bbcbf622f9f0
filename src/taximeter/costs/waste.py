"""What an agent sends and need not: repeated calls, large results and unused tools.

These are priced at the rates that the calls would pay once caching is right, so they overlap with no caching fix.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate

from taximeter.costs.analysis import CostAnalysis
from taximeter.costs.prompts import BilledCall, History, json_text
from taximeter.costs.rates import Bands, Rates
from taximeter.costs.saving import MOST_CALLS_NAMED, Saving, SavingKind, as_dollars
from taximeter.records import ToolCall
from taximeter.wording import counted, listed

LARGE_RESULT = 1500
TRIMMED_RESULT = 500

_LEAST_SHARE = 0.02
_LEAST_UNUSED_TOKENS = 200
_LONGEST_ARGUMENTS = 80


@dataclass(frozen=True, slots=True)
class Repeat:
    """A model call that only repeated an earlier request, or an earlier tool call."""

    billed: BilledCall
    tool: str | None
    """None when the whole request was sent again."""
    tool_call: ToolCall | None = None


class Repeats:
    """The repeated calls of one agent, and the messages that they added to its history."""

    def __init__(self, calls: Sequence[BilledCall]) -> None:
        self.calls: dict[BilledCall, Repeat] = {}
        self.messages: dict[History, str] = {}
        self._seen: dict[Hashable, History] = {}
        self._visited: set[tuple[int, History]] = set()
        requests: set[Hashable] = set()
        for billed in sorted(calls, key=lambda billed: billed.trace):
            if not billed.readable:
                continue
            settings = json_text(billed.call.settings)
            request = billed.trace, billed.call.turn, billed.tools, billed.system, billed.history, settings
            if request in requests:
                self.calls[billed] = Repeat(billed, None)
            elif billed.call.complete and not billed.call.error:  # sending a lost call again is no waste
                requests.add(request)
            self._read_results(billed)

    def _read_results(self, billed: BilledCall) -> None:
        history = billed.history
        reply = history.last_reply()
        if not (reply.piece.message and reply.piece.message.tool_calls) or (billed.trace, history) in self._visited:
            return
        self._visited.add((billed.trace, history))
        asked = reply.piece.message.tool_calls
        results = [node for node in history.since(reply.depth) if node.piece.role == "tool"]
        repeated = []
        for position, node in enumerate(results[: len(asked)]):
            assert node.piece.message is not None
            matching = [each for each in asked if each.id == node.piece.message.tool_call_id]
            tool_call = matching[0] if len(matching) == 1 else asked[position]
            if self._is_repeat(billed.trace, tool_call, node, reply):
                self.messages[node] = tool_call.name
                repeated.append(tool_call)
        if len(repeated) == len(asked):
            self.messages[reply] = asked[0].name
            if billed.previous and billed.previous not in self.calls:
                self.calls[billed.previous] = Repeat(billed.previous, asked[0].name, asked[0])

    def _is_repeat(self, trace: int, tool_call: ToolCall, result: History, reply: History) -> bool:
        """The same arguments got the same answer, or failed twice running. Polling until something changes is not."""
        assert result.piece.message is not None
        asked = trace, tool_call.name, json_text(tool_call.arguments)
        answer = *asked, result.piece.text, result.piece.message.attachments
        same, failed = self._seen.get(answer), self._seen.get(asked)
        self._seen[answer] = result
        if result.piece.message.is_error:
            self._seen[asked] = result
            if failed and failed.replies == reply.replies - 1:
                return True
        # A sliding window may have dropped the first answer, and then the model had to ask again.
        return same is not None and same is not result and result.starts_with(same)


class Waste:
    """Prices what one agent sends and need not, given what each of its calls pays."""

    def __init__(
        self,
        analysis: CostAnalysis,
        paying: Mapping[BilledCall, tuple[Bands, Rates]],
        minimum: int,
        used: set[str] | None,
    ) -> None:
        """`used` names the tools that the agent ever called, or is None if the trace may have missed some."""
        self._sizes, self._paying, self._minimum, self._used = analysis.sizes, paying, minimum, used
        self._first = next(iter(paying)).call
        self.repeats = Repeats(list(paying))
        self._kept = [billed for billed in paying if billed not in self.repeats.calls and billed.readable]
        self._carrying, self._last_reply = self._carry()
        self._bill = sum(map(self._cost, paying))

    def findings(self) -> list[Saving]:
        return [*self._repeated_calls(), *self._large_results(), *self._unused_tools()]

    def repeated_messages(self) -> Iterator[tuple[str, History, float]]:
        """Each message that a repeated call added: its tool, and what the other calls paid to carry it."""
        return ((tool, node, self._carrying.get(node, 0)) for node, tool in self.repeats.messages.items())

    def _repeated_calls(self) -> Iterator[Saving]:
        by_tool: dict[str | None, list[Repeat]] = defaultdict(list)
        dollars: dict[str | None, float] = defaultdict(float)
        for billed, repeat in self.repeats.calls.items():
            if billed in self._paying:
                by_tool[repeat.tool].append(repeat)
                dollars[repeat.tool] += self._cost(billed)
        results = Counter(tool for node, tool in self.repeats.messages.items() if node.piece.role == "tool")
        for name, _, carrying in self.repeated_messages():
            dollars[name] += carrying
        for tool, amount in dollars.items():
            ids = [repeat.billed.call.id for repeat in by_tool[tool]]
            if tool is None:
                summary = "the same request is sent again"
                detail = f"{counted(len(ids), 'call')} repeated a request that had been answered in the same trial."
                fix = "Reuse the first answer. If this is a retry after a bad reply, say in it what was wrong."
            else:
                example = next((repeat.tool_call for repeat in by_tool[tool] if repeat.tool_call), None)
                given = f", such as {json_text(example.arguments)[:_LONGEST_ARGUMENTS]}," if example else ""
                summary = f"{tool} is called again and again"
                detail = (
                    f"{tool} was called {counted(max(len(ids), results[tool]), 'more time')} with the same "
                    f"arguments{given} and gave the same result or failed again."
                )
                fix = f"Retry inside {tool} if that can help, and otherwise have its result say not to call it again."
            yield from self._finding("repeated_calls", amount, summary, detail, fix, ids, tool)

    def _large_results(self) -> Iterator[Saving]:
        by_tool: dict[str, list[History]] = defaultdict(list)
        for node in self._carrying:
            content = node.piece.parts[0][0]
            large = content.kind == "result" and self._sizes.of(node.piece) >= LARGE_RESULT
            if large and self._last_reply[node] > node.replies and node not in self.repeats.messages:
                by_tool[content.tool].append(node)
        for tool, nodes in by_tool.items():
            amount = sum(self._carrying[node] * (1 - TRIMMED_RESULT / self._sizes.of(node.piece)) for node in nodes)
            worst = max(nodes, key=self._carrying.__getitem__)
            detail = (
                f"{tool} returned {counted(len(nodes), 'large result')}. The costliest has about "
                f"{self._sizes.of(worst.piece):,.0f} tokens, and was sent in "
                f"{self._last_reply[worst] - worst.replies + 1:,} calls of its conversation."
            )
            fix = f"Have {tool} return only what the model needs. The figure is for {TRIMMED_RESULT} tokens a result."
            ids = [
                billed.call.id
                for billed in self._kept
                if billed.history.replies == worst.replies and billed.history.starts_with(worst)
            ]
            yield from self._finding("large_results", amount, f"large results of {tool}", detail, fix, ids, tool)

    def _unused_tools(self) -> Iterator[Saving]:
        if self._used is None:
            return
        unused = {
            # A provider's own tool has no definition to take out, and is called under another name.
            tools: {tool.name: size for tool, (_, size) in zip(tools.tools, tools.parts, strict=True)
                    if tool.name not in self._used and (tool.description or tool.parameters)}
            for tools in dict.fromkeys(billed.tools for billed in self._kept)
        }  # fmt: skip
        tokens = {
            tools: self._sizes.of(tools) * sum(sizes.values()) / tools.size for tools, sizes in unused.items() if sizes
        }
        if max(tokens.values(), default=0) < _LEAST_UNUSED_TOKENS:
            return
        offering = [billed for billed in self._kept if billed.tools in tokens]
        amount = sum(self._saved_without(billed, tokens[billed.tools]) for billed in offering)
        names = list(dict.fromkeys(name for sizes in unused.values() for name in sizes))
        offered = counted(sum(billed.tools in tokens for billed in self._paying), "call")
        detail = (
            f"{listed(names, 20)}: offered in {offered} and never called. "
            f"That is about {max(tokens.values()):,.0f} tokens a call."
        )
        fix = "Leave out what this agent does not need. Requests that this run did not cover may still need it."
        summary = f"{counted(len(names), 'tool')} never called"
        yield from self._finding("unused_tools", amount, summary, detail, fix, [billed.call.id for billed in offering])

    def _saved_without(self, billed: BilledCall, tokens: float) -> float:
        """What the call saves without that many tokens of its tools."""
        bands, rates = self._paying[billed]
        if 0 < bands.cached < self._minimum + tokens:  # what is left is too short to be cached
            return rates.input_cost(bands) - (sum(bands) - tokens) * rates.plain
        stretch = self._sizes.stretch(billed)
        head = self._sizes.of(billed.tools) * stretch
        ends = [min(end, head) for end in accumulate(bands)]
        paid = sum((end - start) * rate for start, end, rate in zip([0, *ends], ends, rates[:4], strict=False))
        return paid * tokens * stretch / head

    def _carry(self) -> tuple[dict[History, float], dict[History, int]]:
        """What each message cost over all the calls that sent it, and how far its conversations went.

        A call leaves its rates on a few nodes, and one sweep hands them up to every earlier message.
        """
        rate_sums: dict[History, float] = defaultdict(float)
        carrying: dict[History, float] = defaultdict(float)
        last_reply: dict[History, int] = {}
        for billed in self._kept:
            bands, rates = self._paying[billed]
            stretch, history = self._sizes.stretch(billed), billed.history
            head = self._sizes.of(billed.tools) + self._sizes.of(billed.system)
            last_reply[history] = history.replies
            rate_sums[history] += rates.plain * stretch
            for band, end in enumerate(accumulate(bands[:3])):
                if (position := min(end / stretch - head, self._sizes.end(history))) > 0:
                    step = (rates[band] - rates[band + 1]) * stretch
                    node = self._sizes.node_at(history, position)
                    rate_sums[node.parent] += step
                    carrying[node] += step * (position - self._sizes.end(node.parent))
        by_depth: dict[int, list[History]] = defaultdict(list)
        for node in last_reply:
            by_depth[node.depth].append(node)
        for depth in range(max(by_depth, default=0), 0, -1):
            for node in by_depth[depth]:
                carrying[node] += rate_sums[node] * self._sizes.of(node.piece)
                rate_sums[node.parent] += rate_sums[node]
                if node.parent not in last_reply:
                    by_depth[depth - 1].append(node.parent)
                last_reply[node.parent] = max(last_reply.get(node.parent, 0), last_reply[node])
        return carrying, last_reply

    def _cost(self, billed: BilledCall) -> float:
        bands, rates = self._paying[billed]
        return rates.input_cost(bands) + rates.output * (billed.call.output_tokens or 0)

    def _finding(
        self,
        kind: SavingKind,
        amount: float,
        summary: str,
        detail: str,
        fix: str,
        ids: list[str],
        tool: str | None = None,
    ) -> Iterator[Saving]:
        if amount > _LEAST_SHARE * self._bill:
            yield Saving(
                kind=kind,
                agent=self._first.agent,
                model=self._first.model,
                dollars=None if self._first.cost is None else as_dollars(amount),
                summary=summary,
                detail=detail,
                fix=fix,
                changes_behaviour=True,
                call_ids=tuple(ids[:MOST_CALLS_NAMED]),
                tool=tool,
            )
