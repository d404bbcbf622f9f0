"""Checks on money, calls, tokens and time. What is unknown is never taken for zero."""

from dataclasses import dataclass
from decimal import Decimal

from taximeter.errors import NoVerdictError
from taximeter.evals.checks import arguments
from taximeter.evals.checks.base import Finding, SyncCheck, by, calls_of, unless
from taximeter.evals.checks.evidence import Need, lacking, most_cost
from taximeter.evals.checks.trial_trace import TimedTrace
from taximeter.records import Cost, Trace, decimal_text, format_dollars
from taximeter.records.call import UNSEEN
from taximeter.wording import counted


def expect_max_cost(dollars: arguments.Number, *, agent: str | None = None) -> SyncCheck:
    """The calls cost at most this. A total that is not known passes only if its upper bound does."""
    return MaxCost(arguments.amount(dollars, "the cost limit"), arguments.agent_name(agent))


def expect_max_calls(calls: int, *, agent: str | None = None) -> SyncCheck:
    """At most this many model calls were made. Embeddings, reranks and calls with no answer are not counted."""
    return MaxCalls(arguments.count(calls, "the limit on calls"), arguments.agent_name(agent))


def expect_max_tokens(tokens: int, *, agent: str | None = None) -> SyncCheck:
    """Input (cache included) and output come to at most this many tokens over all calls."""
    return MaxTokens(arguments.count(tokens, "the limit on tokens"), arguments.agent_name(agent))


def expect_max_seconds(seconds: arguments.Number) -> SyncCheck:
    """The agent took at most this long, tools included and waits for rate limits left out."""
    return MaxSeconds(arguments.amount(seconds, "the limit on seconds"))


def expect_min_cache_share(share: arguments.Number, *, agent: str | None = None) -> SyncCheck:
    """At least this share of the input tokens, from 0 to 1, was read from the provider's prompt cache."""
    return MinCacheShare(arguments.share(share, "the cache share"), arguments.agent_name(agent))


@dataclass(frozen=True)
class MaxCost(SyncCheck):
    dollars: Decimal
    agent: str | None

    def examine(self, trace: Trace, reply: str) -> Finding:
        cost = Cost.of(calls := calls_of(trace, self.agent, retrieval=True))
        limit, saw = format_dollars(self.dollars), str(cost)
        if limit == saw and self.dollars != cost.dollars:
            limit, saw = f"${decimal_text(self.dollars)}", f"${decimal_text(cost.dollars)}"
        over = cost.dollars > self.dollars
        most = cost.dollars + sum(bounds := [bound for bound in map(most_cost, calls) if bound is not None])
        if bounds and len(bounds) == cost.unknown and not over:
            saw += f" and at most {format_dollars(most)}"
        needs = unless(over, Need.COST_BOUND if most <= self.dollars else Need.COST)
        return Finding(not over, f"a cost of at most {limit}{by(self.agent)}", saw, needs=needs)


@dataclass(frozen=True)
class MaxCalls(SyncCheck):
    calls: int
    agent: str | None

    def examine(self, trace: Trace, reply: str) -> Finding:
        answered = [call for call in calls_of(trace, self.agent) if call.status is not None and call.api != UNSEEN]
        first_over = answered[self.calls].id if len(answered) > self.calls else None
        expected = f"at most {counted(self.calls, 'model call')}{by(self.agent)}"
        return Finding(
            first_over is None, expected, f"{len(answered):,}", first_over, needs=unless(first_over, Need.CALLS)
        )


@dataclass(frozen=True)
class MaxTokens(SyncCheck):
    tokens: int
    agent: str | None

    def examine(self, trace: Trace, reply: str) -> Finding:
        calls = calls_of(trace, self.agent, retrieval=True)
        read, written = sum(c.input_tokens or 0 for c in calls), sum(c.output_tokens or 0 for c in calls)
        expected = f"at most {counted(self.tokens, 'token')}{by(self.agent)}"
        bound = "at least " if lacking(Need.TOKENS, Trace(calls), reply) else ""
        saw = f"{bound}{read + written:,} ({read:,} in, {written:,} out)"
        over = read + written > self.tokens
        return Finding(not over, expected, saw, needs=unless(over, Need.TOKENS))


@dataclass(frozen=True)
class MaxSeconds(SyncCheck):
    seconds: Decimal

    def examine(self, trace: Trace, reply: str) -> Finding:
        expected = f"at most {decimal_text(self.seconds)} s"
        trace = TimedTrace.of(trace)
        if trace.seconds is not None:
            took = trace.seconds
        elif timed := [call for call in calls_of(trace, None, retrieval=True) if call.seconds]:
            took = max(call.started_at + call.seconds for call in timed) - min(call.started_at for call in timed)
        else:
            raise NoVerdictError(f"expected {expected}, saw no timings")
        over, by_the_clock = took > float(self.seconds), trace.seconds is not None and not trace.stored
        return Finding(not over, expected, f"{took:.3f} s", needs=unless(over or by_the_clock, Need.CALLS))


@dataclass(frozen=True)
class MinCacheShare(SyncCheck):
    share: Decimal
    agent: str | None

    def examine(self, trace: Trace, reply: str) -> Finding:
        calls = calls_of(trace, self.agent)
        read, cached = sum(c.input_tokens or 0 for c in calls), sum(c.cache_read_tokens or 0 for c in calls)
        expected = f"at least {decimal_text(self.share * 100)}% of the input{by(self.agent)} to come from the cache"
        saw = f"{cached / read:.1%} ({cached:,} of {read:,} tokens)" if read else "no input tokens"
        finding = Finding(cached >= self.share * read, expected, saw, needs=Need.INPUT_TOKENS)
        if not read:
            raise NoVerdictError(finding.confirmed(trace, reply, self.agent).reason)
        return finding
