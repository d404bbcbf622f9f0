import re
from decimal import Decimal

import pytest
from hypothesis import given, strategies
from report.samples import call, sums

from taximeter.records import ToolCall
from taximeter.report.cost_sheet import CostSheet
from taximeter.report.lines import session_total, trace_line
from taximeter.report.run_lines import cost_lines


def bill(calls):
    return CostSheet(calls).bill()


def price_notes(calls):
    return cost_lines(CostSheet(calls), verbose=True)[len(bill(calls)) :]


PLAIN = "stop=end_turn tools=- tokens=312+47"


def test_the_usual_lines():
    assert list(map(trace_line, sums())) == [
        "[trace] stop=tool_use tools=calculator tokens=312+47 cost=$0.000547",
        "[trace] stop=end_turn tools=- tokens=406+18 cost=$0.000496",
    ]
    assert session_total(sums()) == "[trace] session total: 2 model calls, $0.001043"


@pytest.mark.parametrize("agent", ["subagent", "compactor", "judge"])
def test_other_agents_are_named(agent):
    assert trace_line(call(agent=agent)) == f"[{agent}:trace] {PLAIN} cost=$0.000547"


@pytest.mark.parametrize(
    ("changes", "ending"),
    [
        ({"cache_read_tokens": 200, "cache_write_tokens": 9}, "cost=$0.000547 cached=200 cache_write=9"),
        ({"cost": None}, "cost=unknown"),
        ({"cost": Decimal(0)}, "cost=$0.000000 free"),
        ({"cost": Decimal("0.0000002")}, "cost=$0.0000002"),
        ({"complete": False, "output_tokens": None}, "tokens=312+? cost=$0.000547 incomplete"),
        ({"complete": False, "cost": Decimal(0)}, "cost=unknown incomplete"),
        ({"attribution": "none"}, "cost=$0.000547 unowned"),
        ({"rejected": True, "status": 429, "error": "slow\ndown"}, '$0.000000 rejected status=429 error="slow down"'),
    ],
)
def test_extra_facts_go_last(changes, ending):
    assert trace_line(call(**changes)).endswith(ending)


def test_a_tool_name_cannot_forge_a_field():
    assert 'tools=a,"b cost=$0" tokens' in trace_line(call(tool_calls=(ToolCall("a"), ToolCall("b cost=$0"))))


def test_an_unpriced_model_makes_a_lower_bound_and_one_note():
    calls = [call(), call(model="made-up-9", cost=None), call(model="made-up-9", cost=None), call(rejected=True)]
    assert session_total(calls).startswith("[trace] session total: 3 model calls, at least $0.000547")
    [note] = price_notes(calls)
    assert all(words in note for words in ("made-up-9", "`prices:`", "`prices=`", "per million", "--price-as"))
    assert re.search(r"model made-up-9 +2 calls +unknown", "\n".join(bill(calls)))


def test_a_price_is_not_asked_for_when_it_would_not_help():
    lost = call(cost=None, complete=False)
    silent = call(cost=None, input_tokens=None, output_tokens=None)
    notes = price_notes([lost, silent])
    assert len(notes) == 2
    assert "--price-as" not in "".join(notes)


def test_pricing_as_another_model_is_labelled():
    assert price_notes([call(model="local", priced_as="claude-haiku-4-5")]) == [
        "[cost] local priced as claude-haiku-4-5"
    ]


def test_replay_is_not_shown_as_spend():
    assert session_total([call(replayed=True)]).endswith(
        "1 model call, $0.000547 ($0.000000 spent, $0.000547 replayed)"
    )


def test_a_judge_has_its_own_line():
    assert bill([call(), call(agent="judge", role="judge")]) == [
        "[cost] agent main               1 call  $0.000547",
        "[cost] agent judge              1 call  $0.000547",
        "[cost] model claude-haiku-4-5  2 calls  $0.001094",
        "[cost] total                   2 calls  $0.001094",
    ]


names = strategies.sampled_from("abcde")


@given(strategies.lists(strategies.tuples(names, names, strategies.integers(1, 10_000)), min_size=1, max_size=8))
def test_printed_figures_add_up_and_no_charge_is_shown_as_nothing(charges):
    lines = bill(call(agent=agent, model=model, cost=Decimal(units) / 10**9) for agent, model, units in charges)
    figures = [(line.split()[1], Decimal(line.rpartition("$")[2])) for line in lines]
    for group in ("agent", "model"):
        assert sum(figure for kind, figure in figures if kind == group) == figures[-1][1]
    assert all(figure for _, figure in figures)
