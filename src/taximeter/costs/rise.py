"""Why one run costs more than another: the difference, split among causes that do not overlap."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal

from taximeter.costs.analysis import CostAnalysis
from taximeter.costs.content import settled, split_call
from taximeter.costs.prompts import BilledCall
from taximeter.costs.rates import Bands, Rates, effective_rates
from taximeter.costs.saving import CACHING_KINDS, Saving, as_dollars
from taximeter.costs.savings import Savings
from taximeter.costs.waste import Waste
from taximeter.records import Call, Trial

_ROW_WORDS = {
    "system": "the system prompt",
    "tools": "tool definitions",
    "user": "the user's words",
    "assistant": "the agent's history",
    "reasoning": "reasoning",
    "output": "output",
    "fees": "fees",
    "unknown": "what the trace cannot split",
}
_PLAIN_WORDS = {
    "checking": "judges and the simulated user",
    "provider_misses": "the provider's own cache misses",
    "repeated_calls": "the same request is sent again",
}


@dataclass(frozen=True, slots=True)
class Cause:
    """One part of the difference, for one trial of each case. It is negative where the cost fell."""

    name: str
    """A row of the bill, a kind of saving, `repeated_calls:TOOL`, `rates`, `provider_misses` or `checking`."""
    dollars: Decimal
    summary: str
    detail: str = ""


def split_rise(before: Mapping[str, Sequence[Trial]], now: Mapping[str, Sequence[Trial]]) -> list[Cause]:
    """Each side is the trials of the same cases, by name. The largest rise comes first."""
    old, new = _MeanBill(before), _MeanBill(now)
    # Caching that was just as poor before is no cause, and then each piece is shown at the rate that it paid.
    worse = [f for f in new.caching if new.share(f) > 2 * sum(map(old.share, old.caching))]
    was, is_now = old.causes(), new.causes(worse, old.rates)
    causes = []
    for name in {**is_now, **was}:
        if not (dollars := as_dollars(is_now.get(name, 0) - was.get(name, 0))):
            continue
        if finding := next((finding for finding in worse if finding.kind == name), None):
            causes.append(Cause(name, dollars, f"{finding.agent}: {finding.summary}", finding.detail))
        else:
            causes.append(Cause(name, dollars, _summary(name, old, new)))
    return sorted(causes, key=lambda cause: -cause.dollars)


class _MeanBill:
    """One run's bill for one trial of each case."""

    def __init__(self, cases: Mapping[str, Sequence[Trial]]) -> None:
        self._analysis = CostAnalysis((name, trial.trace) for name, trials in cases.items() for trial in trials)
        self._savings = Savings(self._analysis)
        self._weights = {billed: 1 / len(cases[billed.case or ""]) for billed in self._analysis.calls}
        self.caching = [
            finding for finding in self._savings.findings if finding.kind in CACHING_KINDS and finding.dollars
        ]
        self.counts: dict[str, float] = defaultdict(float)
        """The tokens of each row and the calls of each repeat, which `causes` adds up."""
        self.calls_with: dict[str, float] = defaultdict(float)
        uses = Counter((call.agent, call.model) for call in self._own_calls())
        self.rates = {call.agent: call for call in sorted(self._own_calls(), key=lambda c: uses[c.agent, c.model])}
        """For each agent, a call on the model that it uses most."""

    def share(self, finding: Saving) -> float:
        return self._savings.share(finding.dollars) or 0

    def causes(self, fixed: Sequence[Saving] = (), old_rates: Mapping[str, Call] | None = None) -> dict[str, float]:
        """Caching that the findings in `fixed` would mend, and a change from `old_rates`, are causes of their own."""
        dollars: dict[str, float] = defaultdict(float)
        agents: dict[str, dict[BilledCall, tuple[Bands, Rates]]] = defaultdict(dict)
        for billed, weight in self._weights.items():
            call = billed.call
            if call.role != "agent":
                dollars["checking"] += weight * float(call.cost or 0)
            elif call.cost:
                finding = next((f for f in fixed if (f.agent, f.model) == (call.agent, call.model)), None)
                paid, rates = billed.paid, effective_rates(call, billed.paid)
                missed = billed in self._savings.missed and not self.caching
                bands = self._savings.fixed_bands.get(billed, paid) if finding or missed else paid
                lost = rates.input_cost(paid) - rates.input_cost(bands)
                dollars[finding.kind if finding else "provider_misses"] += weight * lost
                sent, received = _rate_ratios((old_rates or {}).get(call.agent), self.rates.get(call.agent))
                scaled = rates.times(weight * sent, weight * received)
                agents[call.agent][billed] = bands, scaled
        for paying in agents.values():
            self._add_agent(dollars, paying)
        dollars["rates"] = sum(w * float(b.call.cost or 0) for b, w in self._weights.items()) - sum(dollars.values())
        return dollars

    def _add_agent(self, dollars: dict[str, float], paying: dict[BilledCall, tuple[Bands, Rates]]) -> None:
        waste = Waste(self._analysis, paying, 0, None)
        for billed, (bands, rates) in paying.items():
            rows = self._rows(billed, bands, rates)
            if repeat := waste.repeats.calls.get(billed):
                name = "repeated_calls" + (f":{repeat.tool}" if repeat.tool else "")
                rows = {name: (sum(amount for amount, _ in rows.values()), 1)}
            for name, (amount, count) in rows.items():
                dollars[name] += amount
                self.counts[name] += count * self._weights[billed]
                self.calls_with[name] += self._weights[billed]
        for tool, node, carrying in waste.repeated_messages():
            dollars[f"repeated_calls:{tool}"] += carrying
            dollars[node.piece.parts[0][0].row] -= carrying

    def _rows(self, billed: BilledCall, bands: Bands, rates: Rates) -> dict[str, tuple[float, int]]:
        """The call's dollars and tokens by row, at these rates."""
        call, paid = billed.call, billed.paid
        split = split_call(billed, self._analysis.sizes, bands)
        real = settled(split if bands == paid else split_call(billed, self._analysis.sizes, paid), call, paid).dollars
        amounts = {content: float(amount) for content, amount in real.items()}
        sent = sum(float(split.dollars[content]) for content in split.sent)
        for content in split.sent if sent else ():
            amounts[content] = rates.input_cost(bands) * float(split.dollars[content]) / sent
        rows: dict[str, tuple[float, int]] = {}
        for content, amount in amounts.items():
            if sent and content in split.received:
                amount = rates.output * split.received[content]
            elif not (sent and content in split.sent):
                amount *= self._weights[billed]
            so_far, tokens = rows.get(content.row, (0, 0))
            rows[content.row] = so_far + amount, tokens + split.sent.get(content, 0) + split.received.get(content, 0)
        return rows

    def _own_calls(self) -> list[Call]:
        return [billed.call for billed in self._savings.fixed_bands if billed.call.rates.get("output")]


def _rate_ratios(old: Call | None, new: Call | None) -> tuple[float, float]:
    """What turns the new rates for input and for output into the old ones."""
    if old is None or new is None or not new.rates.get("input"):
        return 1.0, 1.0
    return float(old.rates.get("input", 0) / new.rates["input"]), float(old.rates["output"] / new.rates["output"])


def _summary(name: str, old: _MeanBill, new: _MeanBill) -> str:
    kind, _, tool = name.partition(":")
    if name == "rates":
        pairs = ((old.rates[agent], call) for agent, call in new.rates.items() if agent in old.rates)
        changed = [f"{_priced(was)} -> {_priced(now)}" for was, now in pairs if was.rates != now.rates]
        return f"other rates: {', '.join(dict.fromkeys(changed))}" if changed else "other rates"
    if kind == "repeated_calls":
        what = f"{tool} is called again with the same arguments" if tool else _PLAIN_WORDS[name]
        return f"{what}: {old.counts[name]:.3g} -> {new.counts[name]:.3g} repeated calls"
    if name in _PLAIN_WORDS:
        return _PLAIN_WORDS[name]
    what = f"results of {tool}" if kind == "result" else _ROW_WORDS[name]
    if name == "fees":
        return what
    each = [bill.counts[name] / (bill.calls_with[name] or 1) for bill in (old, new)]
    calls = " -> ".join(dict.fromkeys(f"{round(bill.calls_with[name], 1):,g}" for bill in (old, new)))
    return f"{what}: {each[0]:,.0f} -> {each[1]:,.0f} tokens a call, in {calls} calls"


def _priced(call: Call) -> str:
    return f"{call.priced_as or call.model} (${call.rates.get('input', 0):.4g} in, ${call.rates['output']:.4g} out)"
