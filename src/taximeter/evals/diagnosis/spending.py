"""What an average trial spends, and why that rose."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from decimal import Decimal

from taximeter.evals.checks.trial_trace import visible_calls
from taximeter.records import Call, Cost, Trial

_LEAST_SHARE = 0.15
# Only their proportions matter: they apportion a rise among calls that came with a price but no rates.
_USUAL_RATES = {"input": 1.0, "cache_read": 0.1, "cache_write": 1.25, "output": 5.0}


@dataclass(frozen=True, slots=True)
class MeanUsage:
    """Means per trial. Judges are left out: they are not the agent's spending."""

    calls: float = 0.0
    input_tokens: float = 0.0
    cache_read_tokens: float = 0.0
    cache_write_tokens: float = 0.0
    output_tokens: float = 0.0


@dataclass(frozen=True, slots=True)
class Spending:
    costs: tuple[Decimal, ...] | None
    """What the agent cost in each trial, cheapest first; None if any of it is unknown."""
    usage: MeanUsage
    rates: dict[str, float]
    """Dollars per million tokens, averaged over the calls."""

    @classmethod
    def of(cls, trials: Sequence[Trial]) -> "Spending":
        traces = [visible_calls(trial.trace) for trial in trials]
        costs, calls = [Cost.of(trace) for trace in traces], [call for trace in traces for call in trace]
        kinds = ("input_tokens", "cache_read_tokens", "cache_write_tokens", "output_tokens")
        totals = [len(calls), *(sum(call[kind] or 0 for call in calls) for kind in kinds)]
        whole = costs and all(cost.complete for cost in costs)
        return cls(
            tuple(sorted(cost.dollars for cost in costs)) if whole else None,
            MeanUsage(*(round(total / max(len(trials), 1), 2) for total in totals)),
            {kind: rate for kind in _USUAL_RATES if (rate := _mean_rate(calls, kind)) is not None},
        )

    @property
    def mean(self) -> Decimal | None:
        return sum(self.costs, Decimal(0)) / len(self.costs) if self.costs else None


def explain_rise(before: Spending, now: Spending) -> tuple[str, ...]:
    """The main causes, largest first. Each is applied in turn at the old rates; the rest is due to the rates."""
    if before.mean is None or now.mean is None or now.mean <= before.mean:
        return ()
    old, new = _Shape.of(before.usage), _Shape.of(now.usage)
    rates = _filled(before.rates)
    scale = float(before.mean) / old.price(rates) if old.price(rates) else 0.0
    causes = {
        f"more calls ({old.calls:.3g} -> {new.calls:.3g} a trial)": {"calls": new.calls},
        f"longer prompts ({old.prompt:,.0f} -> {new.prompt:,.0f} tokens a call)": {"prompt": new.prompt},
        f"longer answers ({old.answer:,.0f} -> {new.answer:,.0f} tokens a call)": {"answer": new.answer},
        _cache_cause(old, new): {"read": new.read, "written": new.written},
    }
    shape, rises = old, {}
    for cause, change in causes.items():
        changed = replace(shape, **change)
        rises[cause], shape = scale * (changed.price(rates) - shape.price(rates)), changed
    rest = float(now.mean - before.mean) - sum(rises.values())
    rises[_rates_cause(before, now) if old.calls else next(iter(causes))] = rest
    total = sum(rise for rise in rises.values() if rise > 0)
    main = [cause for cause in sorted(rises, key=lambda c: -rises[c]) if rises[cause] >= _LEAST_SHARE * total]
    return (f"the cost rose through {', '.join(main)}",)


@dataclass(frozen=True, slots=True)
class _Shape:
    """Usage as factors that can change one at a time. `read` and `written` are the cache's shares of the prompt."""

    calls: float
    prompt: float
    answer: float
    read: float
    written: float

    @classmethod
    def of(cls, usage: MeanUsage) -> "_Shape":
        calls, sent = usage.calls or 1, usage.input_tokens or 1
        per_call = usage.input_tokens / calls, usage.output_tokens / calls
        return cls(usage.calls, *per_call, usage.cache_read_tokens / sent, usage.cache_write_tokens / sent)

    def price(self, rates: dict[str, float]) -> float:
        cached = self.read * rates["cache_read"] + self.written * rates["cache_write"]
        prompt_rate = cached + (1 - self.read - self.written) * rates["input"]
        return self.calls * (self.prompt * prompt_rate + self.answer * rates["output"])


def _filled(rates: dict[str, float]) -> dict[str, float]:
    return {kind: rates.get(kind, usual * rates.get("input", 1.0)) for kind, usual in _USUAL_RATES.items()}


def _mean_rate(calls: Sequence[Call], kind: str) -> float | None:
    rated = [(float(call.rates[kind]), call[f"{kind}_tokens"] or 1) for call in calls if kind in call.rates]
    return round(sum(rate * tokens for rate, tokens in rated) / sum(t for _, t in rated), 6) if rated else None


def _cache_cause(old: _Shape, new: _Shape) -> str:
    if new.read < old.read:
        return f"lost cache hits ({old.read:.0%} -> {new.read:.0%} of the input)"
    return f"more cache writes ({old.written:.0%} -> {new.written:.0%} of the input)"


def _rates_cause(before: Spending, now: Spending) -> str:
    shown = [
        f"{kind} ${before.rates[kind]:.4g} -> ${now.rates[kind]:.4g}"
        for kind in ("input", "output")
        if kind in before.rates and kind in now.rates and before.rates[kind] != now.rates[kind]
    ]
    return f"other rates ({', '.join(shown)} per million tokens)" if shown else "other rates or fees"
