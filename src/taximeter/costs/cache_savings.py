"""What a change to caching would save: each fix is played through the cache's rules, on top of those before it."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from statistics import median

from taximeter.costs.breakpoints import CachePlan, Place
from taximeter.costs.cache import CacheModel
from taximeter.costs.edit_wording import FIXES, SUMMARIES, describe_edit
from taximeter.costs.layouts import Change
from taximeter.costs.rates import Bands, Rates
from taximeter.costs.saving import MOST_CALLS_NAMED, Saving, SavingKind, as_dollars
from taximeter.wire.pricing.cache_rules import LIFETIMES
from taximeter.wording import counted

_LEAST_SHARE = 0.01
_WORTH_MORE_WORK = 1.03
_MOSTLY = 0.9
_PREFIX_ORDER: tuple[Change, ...] = ("tools", "tool_set", "system", "settings", "opening", "history")
_PLACES: dict[Place, str] = {
    "system": "at the end of the system prompt",
    "examples": "on the message before the last",
    "end": "on the last block of every request",
}


class CacheSavings:
    """The caching fixes for one agent on one model. After construction, `bands` is its bill with all of them."""

    def __init__(self, model: CacheModel, rates: Sequence[Rates]) -> None:
        self._model, self._rates, self._rules = model, rates, model.rules
        self._first = model.calls[0].call
        self._plan = CachePlan()
        self._tried: dict[CachePlan, list[Bands]] = {}
        self.bands = model.bands(self._plan)
        self.findings: list[Saving] = []
        self._input_bill = sum(map(Rates.input_cost, rates, model.reported))
        self._hold_still(with_more=False)
        self._add_breakpoints()
        self._lengthen_lifetime()
        if not self._plan.still:
            self._hold_still(with_more=True)
        self._drop_breakpoints()

    def _hold_still(self, *, with_more: bool) -> None:
        """`with_more` allows new breakpoints or a longer lifetime too, for when neither fix pays without the other."""
        edits = self._model.layouts.edits
        changes = [change for change in _PREFIX_ORDER if change in edits]
        if not changes:
            return
        plan = replace(self._plan, still=frozenset(changes))
        best = self._best([plan, *(self._with_more_breakpoints(plan) if with_more else ())])
        if best is None and with_more:
            best = self._best(self._with_longer_lifetime([plan]))
        # Keeping a history that was trimmed, or tools that were withheld, can cost more than it saves.
        for change in changes[::-1] if len(changes) > 1 else ():
            plan = best or plan
            fewer = replace(plan, still=plan.still - {change})
            if fewer.still and self._gain(fewer) * _WORTH_MORE_WORK >= self._gain(plan):
                best, plan = self._best([fewer]), fewer
        if best is None:
            return
        changes = [change for change in changes if change in best.still]
        fix = " ".join(FIXES[change] for change in changes)
        if best.places != self._plan.places:
            unasked = (
                "" if self._model.breakpoints.asked_for else " No request asks for caching either, and it needs both."
            )
            fix += f"{unasked} {self._breakpoint_fix(best)}"
        elif best.ttl != self._plan.ttl:
            fix += f" The cache would also expire between calls, and it needs both. {self._lifetime_fix()}"
        self._adopt(
            "unstable_prefix",
            best,
            " and ".join(SUMMARIES[change] for change in changes),
            " ".join(describe_edit(edits[change], self._model.layouts, len(self.bands)) for change in changes),
            fix,
            [edit.later.call.id for change in changes for edit in edits[change][:MOST_CALLS_NAMED]],
        )

    def _add_breakpoints(self) -> None:
        if best := self._best(self._with_more_breakpoints(self._plan)):
            again = sum(new.read - old.read for old, new in zip(self.bands, self._tried[best], strict=True))
            asked = self._model.breakpoints.asked_for
            summary = "the breakpoints leave part of the prefix uncached" if asked else "caching is never asked for"
            detail = f"{again:,} tokens that had been sent before were paid for in full."
            self._adopt("no_caching", best, summary, detail, self._breakpoint_fix(best))

    def _with_more_breakpoints(self, plan: CachePlan) -> list[CachePlan]:
        if self._rules.style == "automatic":
            return []
        additions: list[set[Place]] = [{"end"}, {"system"}, {"end", "system"}]
        if any(billed.previous is None and billed.history.depth > 1 for billed in self._model.calls):
            additions += [{"examples"}, {"examples", "end"}]
        plans = [replace(plan, places=plan.places | added) for added in additions]
        if self._model.breakpoints.asked_for:
            return plans
        return plans if self._best(plans) else self._with_longer_lifetime(plans)

    def _with_longer_lifetime(self, plans: list[CachePlan]) -> list[CachePlan]:
        """Where calls are far apart, only the longer lifetime makes caching pay."""
        spread_out = self._model.calls[-1].call.started_at - self._first.started_at > self._rules.lifetime
        return [replace(plan, ttl=self._rules.longer) for plan in plans] if self._rules.longer and spread_out else []

    def _lengthen_lifetime(self) -> None:
        longer = self._rules.longer
        idle = [seconds for seconds in self._model.idle_seconds(self._plan) if 0 < seconds <= LIFETIMES[longer or "5m"]]
        if longer and idle and (best := self._best([replace(self._plan, ttl=longer)])):
            waits = f"{counted(len(idle), 'call')} came after the cached prefix had expired"
            detail = f"{waits}, typically {median(idle) / 60:.0f} minutes after its last use."
            self._adopt("expired_cache", best, "the cache expires between calls", detail, self._lifetime_fix())

    def _drop_breakpoints(self) -> None:
        written = sum(bands.cached - bands.read for bands in self.bands)
        if not written:
            return
        fewer: list[frozenset[Place]] = [frozenset(), frozenset({"system"})]
        if best := self._best(filter(self._drops_unread_writes, (replace(self._plan, places=each) for each in fewer))):
            read = sum(bands.read for bands in self.bands)
            detail = f"{written:,} tokens were written to the cache at a surcharge, and {read:,} were read from it."
            kept = "Keep one breakpoint, at the end of the text that every request shares, and remove the others."
            fix = kept if best.places or "opening" in best.still else "Remove the cache breakpoints."
            if self._rules.style == "breakpoints":
                fix += ' Set prompt_cache_options.mode to "explicit", or the provider adds one of its own.'
            self._adopt("unread_cache_writes", best, "cache writes are never read", detail, fix)

    def _drops_unread_writes(self, plan: CachePlan) -> bool:
        """A write that is read only once may not pay for itself, but it was read."""
        pairs = list(zip(self.bands, self._bands(plan), strict=True))
        reads = sum(old.read - new.read for old, new in pairs)
        return reads < _MOSTLY * (sum(old.cached - new.cached for old, new in pairs) - reads)

    def _bands(self, plan: CachePlan) -> list[Bands]:
        if plan not in self._tried:
            self._tried[plan] = self._model.bands(plan)
        return self._tried[plan]

    def _best(self, plans: Iterable[CachePlan]) -> CachePlan | None:
        """The first plan that is worth the trouble, unless a later one saves clearly more."""
        best, least = None, max(_LEAST_SHARE * self._input_bill, 1e-9)
        for plan in plans:
            if (gain := self._gain(plan)) >= least:
                best, least = plan, gain * _WORTH_MORE_WORK
        return best

    def _gain(self, plan: CachePlan) -> float:
        return sum(self._gains(plan))

    def _gains(self, plan: CachePlan) -> list[float]:
        """For each call. One that the provider missed can lose by a change, but is promised nothing."""
        calls = zip(self._rates, self.bands, self._bands(plan), self._model.missed, strict=True)
        gains = [(rates.input_cost(old) - rates.input_cost(new), missed) for rates, old, new, missed in calls]
        return [min(gain, 0) if missed else gain for gain, missed in gains]

    def _adopt(
        self, kind: SavingKind, plan: CachePlan, summary: str, detail: str, fix: str, call_ids: Sequence[str] = ()
    ) -> None:
        gains = self._gains(plan)
        helped = [billed.call.id for billed, gain in zip(self._model.calls, gains, strict=True) if gain > 0]
        after = f", once {self.findings[-1].kind} is fixed" if self.findings else ""
        detail += f" The fix takes {sum(gains) / self._input_bill:.0%} off the input bill of these calls{after}."
        if self._rules.style != "opt_in":
            detail += " This provider does not promise a hit, so it may save a little less."
        self.findings.append(
            Saving(
                kind=kind,
                agent=self._first.agent,
                model=self._first.model,
                dollars=None if self._first.cost is None else as_dollars(sum(gains)),
                summary=summary,
                detail=detail,
                fix=fix,
                changes_behaviour=kind == "unstable_prefix",
                call_ids=tuple((call_ids or helped)[:MOST_CALLS_NAMED]),
            )
        )
        self._plan, self.bands = plan, self._tried[plan]

    def _breakpoint_fix(self, plan: CachePlan) -> str:
        added = plan.places - self._plan.places
        if self._rules.style == "breakpoints":
            marker = "prompt_cache_breakpoint"
        else:
            marker = "a cachePoint" if self._first.api == "converse" else 'cache_control: {"type": "ephemeral"}'
        fix = f"Put {marker} {' and '.join(words for place, words in _PLACES.items() if place in added)}."
        if "end" in added and self._first.api == "messages" and self._rules.style == "opt_in":
            fix += " At the top level of the request, it marks the last block for you."
        return f"{fix} {self._lifetime_fix()}" if plan.ttl != self._plan.ttl else fix

    def _lifetime_fix(self) -> str:
        if self._rules.style == "opt_in":
            return f'Give every breakpoint ttl: "{self._rules.longer}".'
        setting = "prompt_cache_options.ttl" if self._rules.style == "breakpoints" else "prompt_cache_retention"
        return f'Set {setting} to "{self._rules.longer}".'
