import re
from dataclasses import replace

import pytest

from taximeter.evals.diagnosis.behaviour import Behaviour, diagnose
from taximeter.records import ToolCall, ToolSpec, Trace

A, B, C = (ToolSpec(name, f"Does {name}.") for name in "abc")


@pytest.fixture
def why(make):
    def run(passing, failing):
        """`passing` is a list of traces."""
        before = [trial for calls in passing for trial in make.trials("P", calls)]
        return diagnose(Behaviour.of(before), Behaviour.of(make.trials("F", failing)))

    return run


@pytest.fixture
def steps(make):
    def trace(*tool_calls, reply="Done.", **last):
        asked = [make.call(tool_calls=(ToolCall(name, {"q": q}, "t", result),)) for name, q, result in tool_calls]
        return [*asked, make.call(text=reply, **last)]

    return trace


@pytest.mark.parametrize(
    ("before", "now", "change"),
    [
        ({"model": "big"}, {}, "model changed from big to small"),
        ({"system": "One.\nTwo."}, {"system": "One.\nThree."}, "system prompt changed\n    One.\n  - Two.\n  + Three."),
        ({"offered_tools": (A,)}, {"offered_tools": (C, A)}, "tools added: c"),
        ({"offered_tools": (A, B)}, {"offered_tools": (B,)}, "tools removed: a"),
        ({"offered_tools": (A, B)}, {"offered_tools": (B, A)}, "tools reordered from a, b to b, a"),
        ({"offered_tools": (A,)}, {"offered_tools": (ToolSpec("a", "No."),)}, "tool a reworded\n  - Does a.\n  + No."),
        ({"settings": {"user": "x"}}, {"settings": {"user": "y", "top_p": 1}}, "setting top_p changed from unset to 1"),
    ],
)
def test_a_change_in_what_was_sent_is_named(make, why, before, now, change):
    assert why([[make.call(**before)]], [make.call(**now)])[:-1] == (f"main: {change}",)


def test_a_change_deep_in_a_long_line_is_shown(make, why):
    prompt = "Be brief. " * 200 + "{} use the calculator. " + "Be kind. " * 200
    change = why([[make.call(system=prompt.format("Always"))]], [make.call(system=prompt.format("Never"))])[0]
    assert "Always use" in change
    assert "Never use" in change
    assert len(change) < 500


def test_a_judge_and_a_rejected_attempt_are_no_part_of_the_route(make, why):
    failing = [make.call(rejected=True, error="429"), make.call(), make.call(agent="judge", role="judge", text="No.")]
    [route] = why([[make.call()]], failing)
    assert "the same steps" in route


def test_a_broken_tool_in_a_subagent_outweighs_the_rewording_around_it(make, why):
    passing = [make.research("founder"), make.research("who started it", said="It was Ada.")]
    assert why(passing, make.research("company founders", "No match.", "I could not find out.")) == (
        "first difference in trial 1, at step 1 inside research: "
        "search returned something else (its arguments differ too)\n"
        '  passing: search(query="founder") -> "Ada Okonkwo founded it in 2019."\n'
        '  failing: search(query="company founders") -> "No match."',
    )


def test_a_subtly_wrong_result_outweighs_rewording(make, why):
    [route] = why([make.research()], make.research("first boss", "Bob Okonkwo founded it in 2019.", "Bob did."))
    assert "inside research: search returned something else" in route


def test_rewording_alone_points_at_the_final_reply(make, why):
    [route] = why([make.research(found="Ada Okonkwo. " * 9)], make.research("boss", "Ada Okonkwo. " * 9, "It was she."))
    assert route.startswith("first difference in trial 1, at step 2: main replied differently")


SUM = ("calculator", "6*7", "42")


@pytest.mark.parametrize(
    ("failing", "finding"),
    [
        ([], "step 1: main replied where the passing trial called calculator"),
        ([("search", "6*7", "42")], "step 1: main called search where the passing trial called calculator"),
        ([("calculator", "6*7", "13")], "step 1: calculator returned something else for the same arguments"),
        ([("calculator", "6*7", "?")] * 3, "step 1: calculator returned something else for the same arguments"),
        ([("clock", "", "noon"), ("calculator", "6*7", "13")], "step 2: calculator returned something else"),
        ([SUM, ("delete", "all", "ok")], "step 2: main called delete, which the passing trial did not do here"),
        ([("calculator", "6*7", None)], "step 1: the result of calculator never reached the model"),
        ([("calculator", "7 * 6", "42")], "step 2: main replied differently"),
    ],
)
def test_the_first_step_that_matters_is_found(why, steps, failing, finding):
    assert finding in why([steps(SUM)], steps(*failing, reply="Hm."))[0]


def test_wrong_arguments_are_found_behind_a_bare_acknowledgement(why, steps):
    assert "book was given other arguments" in why([steps(("book", "May 3", "ok"))], steps(("book", "May 4", "ok")))[0]


def test_a_result_that_varies_among_passing_trials_is_not_blamed(why, steps):
    passing = [steps(("ticket", "", ticket), SUM) for ticket in ("a81f", "09bc")]
    assert "step 2: calculator" in why(passing, steps(("ticket", "", "77d0"), ("calculator", "6*7", "13")))[0]


def test_the_closest_passing_route_is_the_one_compared(why, steps):
    passing = [steps(), steps(), steps(SUM)]
    assert "calculator returned something else" in why(passing, steps(("calculator", "6*7", "13")))[0]


def test_a_difference_beyond_the_clipped_text_is_seen(why, steps):
    [route] = why([steps(("read", "f", "x " * 500 + "yes"))], steps(("read", "f", "x " * 500 + "no")))
    assert "read returned something else" in route


def test_a_cut_reply_and_an_early_crash_are_named(why, steps):
    assert "ended with max_tokens" in why([steps(SUM)], steps(SUM, stop_reason="max_tokens"))[0]
    assert "step 1: the failing trial went no further" in why([steps(SUM)], [])[0]


def test_tools_that_only_one_side_called_are_listed(why, steps):
    passing = steps(("look", "1", "found"), ("think", "", ""), ("transfer", "", "ok"))
    [route] = why(
        [passing], steps(("look", "1", "found"), ("look", "2", "found"), ("ask", "", ""), ("cancel", "", "ok"))
    )
    assert route.splitlines()[3:] == [
        "  only the failing trial called ask, cancel",
        "  the failing trial never called transfer",
    ]


def test_a_call_put_off_to_a_later_turn_is_not_blamed(why, steps):
    failing = [*steps(reply="Which numbers?"), *steps(("calculator", "6*7", "13"))]
    assert "step 2: calculator returned something else" in why([[*steps(SUM), *steps()]], failing)[0]


def test_text_that_is_known_to_vary_comes_after_the_tool_that_broke(make):
    def behaviour(letter, **research):
        trials = [replace(trial, trace=Trace(make.research(**research))) for trial in make.trials(letter)]
        return Behaviour.of(trials)

    before, now = behaviour("P", system="It is May 1."), behaviour("F", system="It is May 2.", found="No match.")
    route, noise = diagnose(before, now, [re.compile(r"May \d+")])
    assert "search returned something else" in route
    assert noise == "main: system prompt changed, but only in text that replay_ignore names"
