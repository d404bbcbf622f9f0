"""A promised saving comes true: each fix is applied, and the fake provider's bill is compared with the promise."""

from dataclasses import replace

import pytest
from support.spender import POLICY, Spender

from taximeter.costs.analysis import CostAnalysis
from taximeter.costs.savings import Savings
from taximeter.records import Trace
from taximeter.store.textless import call_without_text

GPT, GPT_5_6 = "gpt-5.4-mini", "gpt-5.6-sol"
CLOCK = "It is now 10:{call:02}.\n" + POLICY
CHOICES = ({"tool_choice": {"type": "auto"}}, {"tool_choice": {"type": "any"}})
RETENTIONS = {name: ({"prompt_cache_retention": name},) for name in ("in_memory", "24h")}

# How the agent wastes money, what it is told, and the fix.
FAULTS = {
    "no breakpoints": ({"marks": ()}, "no_caching", {"marks": ("system", "end")}),
    "no breakpoints, one conversation": ({"marks": (), "cases": 1}, "no_caching", {"marks": ("end",)}),
    "no breakpoints, single calls": ({"marks": (), "lookups": 0}, "no_caching", {"marks": ("system",)}),
    "only the system prompt cached": ({"marks": ("system",)}, "no_caching", {"marks": ("system", "end")}),
    "no breakpoints, slow": ({"marks": (), "pause": 400}, "no_caching", {"marks": ("system", "end"), "ttl": "1h"}),
    "a clock": ({"system": CLOCK}, "unstable_prefix", {"system": POLICY}),
    "a clock at the end": ({"system": POLICY + "Time: {call}"}, "unstable_prefix", {"system": POLICY}),
    "an id for each conversation": ({"system": "User {case}. " + POLICY}, "unstable_prefix", {"system": POLICY}),
    "a clock and no breakpoints": (
        {"system": CLOCK, "marks": ()},
        "unstable_prefix",
        {"system": POLICY, "marks": ("system", "end")},
    ),
    "a clock and shuffled tools": (
        {"system": CLOCK, "shuffle_tools": True},
        "unstable_prefix",
        {"system": POLICY, "shuffle_tools": False},
    ),
    "shuffled tools": ({"shuffle_tools": True}, "unstable_prefix", {"shuffle_tools": False}),
    "a changing setting": ({"settings": CHOICES}, "unstable_prefix", {"settings": ({},)}),
    "a clock in the first message": (
        {"opening": "At {call}: order {case}?"},
        "unstable_prefix",
        {"opening": "{case}?"},
    ),
    "a passing reminder": ({"reminder": "Step {call}."}, "unstable_prefix", {"reminder": ""}),
    "a sliding window": ({"window": 4, "lookups": 9, "cases": 1}, "unstable_prefix", {"window": 0}),
    "a document after the question": (
        {"system": "Hi.", "opening": "Order {case}? " + POLICY, "lookups": 0, "marks": ("end",)},
        "unstable_prefix",
        {"opening": POLICY + "|Order {case}? ", "marks": ("opening",)},
    ),
    "slow calls": ({"pause": 400}, "expired_cache", {"ttl": "1h"}),
    "calls hours apart": ({"pause": 9000}, "unread_cache_writes", {"marks": ()}),
    "a single call": ({"cases": 1, "lookups": 0}, "unread_cache_writes", {"marks": ()}),
    "GPT, a clock": ({"model": GPT, "system": CLOCK}, "unstable_prefix", {"system": POLICY}),
    "GPT, a clock at the end": ({"model": GPT, "system": POLICY + "{call}"}, "unstable_prefix", {"system": POLICY}),
    "GPT, slow calls": (
        {"model": GPT, "pause": 900, "settings": RETENTIONS["in_memory"]},
        "expired_cache",
        {"settings": RETENTIONS["24h"]},
    ),
    "GPT-5.6, a clock": ({"model": GPT_5_6, "system": CLOCK, "cases": 1}, "unstable_prefix", {"system": POLICY}),
    "GPT-5.6, no breakpoint": ({"model": GPT_5_6, "lookups": 0}, "no_caching", {"marks": ("developer",)}),
    "examples in the history": (
        {"system": "Hi.", "example": POLICY, "lookups": 0, "marks": ()},
        "no_caching",
        {"marks": ("example",)},
    ),
    "unused tools": ({"spare_tools": 8}, "unused_tools", {"spare_tools": 0}),
    "a fat result": ({"fat_chars": 30_000}, "large_results", {"fat_chars": 2000}),
    "a retry loop": ({"retries": 5}, "repeated_calls", {"retries": 1}),
}


_RUNS = {}


@pytest.fixture
def ran(request):
    """Many fixes lead to the same agent, which is run once."""

    def run(agent):
        if repr(agent) not in _RUNS:
            _RUNS[repr(agent)] = agent.run(request.getfixturevalue("provider"))
        return _RUNS[repr(agent)]

    return run


def savings_of(run):
    return Savings(CostAnalysis.of(run))


def changed(run, change):
    trials = [replace(trial, trace=Trace(map(change, trial.trace))) for trial in run.trials]
    return replace(run, cases=tuple(replace(c, trials=(t,)) for c, t in zip(run.cases, trials, strict=True)))


@pytest.mark.parametrize("fault", FAULTS)
def test_the_bill_falls_by_what_was_promised(ran, fault):
    switches, kind, fix = FAULTS[fault]
    agent = Spender(**switches)
    before, after = ran(agent), ran(replace(agent, **fix))
    [finding] = savings_of(before).findings
    assert finding.kind == kind
    assert float(finding.dollars) == pytest.approx(float(before.cost.dollars - after.cost.dollars), rel=0.1)
    assert kind not in [left.kind for left in savings_of(after).findings]


def test_savings_do_not_overlap(ran):
    agent = Spender(system=CLOCK, pause=400, fat_chars=30_000, retries=4, spare_tools=8)
    before, after = ran(agent), ran(Spender(ttl="1h", pause=400, fat_chars=2000, retries=1))
    savings = savings_of(before)
    assert {finding.kind for finding in savings.findings} >= {"unstable_prefix", "large_results", "repeated_calls"}
    assert float(savings.dollars) == pytest.approx(float(before.cost.dollars - after.cost.dollars), rel=0.1)
    assert [f.dollars for f in savings.findings] == sorted((f.dollars for f in savings.findings), reverse=True)


@pytest.mark.parametrize(
    "switches",
    [{}, {"model": GPT}, {"model": GPT_5_6, "cases": 1}, {"system": POLICY + "|You are helping user {case}."}],
    ids=str,
)
def test_a_well_built_agent_has_nothing_to_save(ran, switches):
    savings = savings_of(ran(Spender(**switches)))
    assert (savings.findings, savings.notes, savings.complete) == ([], [], True)


@pytest.mark.parametrize("model", [Spender.model, GPT, GPT_5_6])
def test_the_providers_own_miss_is_not_the_agents(ran, model):
    savings = savings_of(ran(Spender(model=model, cases=1, lookups=3, misses=(1, 2, 3))))
    assert savings.findings == []
    assert "not the agent's doing" in savings.notes[0]


def test_a_prefix_under_the_minimum_is_promised_nothing(ran):
    savings = savings_of(ran(Spender(model="claude-haiku-4-5", marks=(), system=CLOCK)))
    assert savings.findings == []
    assert "no prefix under 4,096 tokens" in savings.notes[0]


def test_the_evidence_is_the_characters_that_change(ran):
    [finding] = savings_of(ran(Spender(system=CLOCK))).findings
    assert (
        'in 7 of 8 calls, at character 15: "It is now 10:00.\\nRule 0: an..." became "It is now 10:01.'
        in finding.detail
    )
    assert finding.changes_behaviour


@pytest.mark.parametrize("fault", ["no breakpoints", "only the system prompt cached", "a clock", "slow calls"])
def test_usage_tells_where_the_breakpoints_were_in_a_run_stored_without_them(ran, fault):
    switches, kind, _ = FAULTS[fault]
    run = ran(Spender(**switches, cases=1))
    [known], [told] = (
        savings_of(each).findings for each in (run, changed(run, lambda c: replace(c, cache_breakpoints=None)))
    )
    assert told.kind == kind
    assert float(told.dollars) == pytest.approx(float(known.dollars), rel=0.02)


def test_a_run_without_text_is_told_what_its_usage_shows_and_no_more(ran):
    unread, uncached = (
        savings_of(changed(ran(Spender(**switches)), call_without_text))
        for switches in ({"system": CLOCK}, {"marks": ()})
    )
    assert [finding.kind for finding in unread.findings] == ["unread_cache_writes"]
    assert (uncached.findings, uncached.complete) == ([], False)
    assert "long enough to cache" in uncached.notes[0]


def test_judges_are_given_no_advice(ran):
    assert savings_of(changed(ran(Spender(marks=())), lambda c: replace(c, role="judge"))).findings == []


def test_an_unpriced_model_gets_a_share_but_no_dollars(ran):
    savings = savings_of(changed(ran(Spender(marks=())), lambda c: replace(c, cost=None, rates={})))
    [finding] = savings.findings
    assert (finding.dollars, savings.complete) == (None, False)
    assert "% off the input bill" in finding.detail


def test_tools_are_not_called_unused_when_the_trace_may_have_missed_their_use(ran):
    run = changed(ran(Spender(spare_tools=8)), lambda call: replace(call, gaps=("tools",)))
    assert savings_of(run).findings == []


def test_a_setting_that_loses_more_than_the_rules_say_is_still_the_cause(ran):
    efforts = tuple({"output_config": {"effort": effort}} for effort in ("low", "high"))
    savings = savings_of(ran(Spender(cases=1, lookups=1, settings=efforts, misses=(1,))))
    assert 'output_config.effort from "low" to "high"' in savings.findings[0].detail
    assert savings.notes == []
