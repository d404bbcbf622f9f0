import asyncio
import json

import pytest
import yaml
from support.provider import Failure, Reply, assistant

from taximeter import Case
from taximeter.audit.advice import advise
from taximeter.audit.findings import Probe
from taximeter.audit.planning import Witness
from taximeter.audit.sabotage import SPOILED_RESULT, Sabotage, Tamperer
from taximeter.evals.side_effects import SideEffects
from taximeter.records import Call, Complaint, ToolCall, Trace, Trial
from taximeter.store.reader import Store

STRICT = {"checks": [{"tool_call": "calculator"}, {"reply_contains": "42"}]}


def test_a_suite_that_only_checks_for_42_would_not_notice_losing_the_calculator(project, provider, any_agent):
    project.suite(agent=any_agent)
    result = project.audit("-j", "1")

    assert result.code == 1
    assert "UNNOTICED hide the tool 'calculator'" in result.text
    assert '- tool_call: "calculator"' in result.text
    assert set(result.outcomes.values()) == {"unnoticed"}
    assert result.report["unexercised_tools"] == ["refund"]
    assert [(seen.tools, seen.results, seen.system) for seen in provider.requests[2:]] == [
        (["refund"], [], "Be brief."),
        (["calculator", "refund"], [], "Be brief."),
        (["calculator", "refund"], [SPOILED_RESULT], "Be brief."),
        (["calculator", "refund"], [], ""),
        (["calculator", "refund"], ["42"], ""),
    ]
    assert result.cost == provider.bill == Store.open().load().cost.dollars


def test_pasting_the_suggested_checks_makes_the_audit_pass(project, provider):
    provider.respond = lambda seen: assistant(seen) if seen.system else "Nimbus? No idea."
    case = {"prompt": "Who founded Nimbus?", "checks": [{"max_calls": 9}]}
    project.suite(case, agent="with_subagent")
    first = project.audit()
    assert first.code == 1
    assert first.outcomes.keys() == {
        *("hide_tool research", "spoil_results research", "blank_system main"),
        *("hide_tool search", "spoil_results search", "blank_system researcher"),
    }
    assert first.finding("spoil_results", "search")["suggestion"]["yaml"] == '- reply_contains: "Okonkwo"'

    checks = [yaml.safe_load(each["suggestion"]["yaml"])[0] for each in first.report["sabotages"]]
    project.suite(case | {"checks": checks}, agent="with_subagent")
    second = project.audit()
    assert (second.code, set(second.outcomes.values())) == (0, {"noticed"})


def test_only_the_named_agents_system_prompt_is_blanked(project, provider):
    provider.respond = assistant
    project.suite({"prompt": "Who founded Nimbus?", "checks": [{"max_calls": 9}]}, agent="with_subagent")
    project.audit()
    (case,) = (case for case in Store.open().load().cases if "prompt of 'researcher'" in case.name)
    assert {(call.agent, call.system) for call in case.trials[0].trace} == {("main", "Be brief."), ("researcher", "")}


def test_it_tries_the_likeliest_case_first_and_stops_at_the_first_that_fails(project):
    project.suite({"name": "lax"}, {"name": "strict"} | STRICT, {"name": "untouched", "prompt": "Hello"})
    result = project.audit()
    assert [trial["case"] for trial in result.finding("hide_tool")["trials"]] == ["strict"]
    assert {trial["case"] for trial in result.finding("spoil_results")["trials"]} == {"lax", "strict"}
    assert result.finding("blank_system")["trials"][0]["case"] == "untouched"


def test_sabotages_run_at_the_same_time(project, provider):
    project.suite()
    project.evaluate()

    async def once_all_have_asked(seen):
        async with asyncio.timeout(20):
            while provider.peak_in_flight < 3:
                await asyncio.sleep(0.005)
        return project.able(seen)

    provider.respond = once_all_have_asked
    assert project.audit().code == 1
    assert provider.peak_in_flight == 3


def test_a_crash_is_noticed_and_called_a_crash(project, provider):
    provider.respond = lambda seen: project.able(seen) if "calculator" in seen.tools else "No idea."
    project.suite(agent="brittle")
    finding = project.audit().finding("hide_tool")
    assert (finding["outcome"], finding["crashed"]) == ("noticed", True)
    assert "by a crash, not by a check: the agent raised ValueError" in finding["reason"]


def test_an_error_is_undecided_even_if_other_cases_passed(project, provider):
    def respond(seen):
        if seen.system.startswith("You grade"):
            return '{"reason": "", "verdict": "pass"}' if "calculator" in seen.prompt else "Hmm."
        return project.able(seen)

    provider.respond = respond
    project.suite({}, {"name": "judged", "checks": [{"judge": "It is right"}]})
    finding = project.audit().finding("hide_tool")
    assert [trial["outcome"] for trial in finding["trials"]] == ["unnoticed", "undecided"]
    assert finding["outcome"] == "undecided"
    assert "the judge gave no verdict" in finding["reason"]


def test_a_request_that_the_provider_refuses_is_not_noticed(project, provider):
    provider.respond = lambda seen: (
        Failure(400, "bad result") if SPOILED_RESULT in seen.results else project.able(seen) if seen.system else "?"
    )
    project.suite(STRICT)
    result = project.audit()
    assert result.code == 3
    assert "the provider refused the sabotaged request" in result.finding("spoil_results")["reason"]


def test_a_sabotage_that_never_applied_does_not_count(project, provider):
    project.suite(STRICT, agent="with_example")
    project.evaluate()
    provider.respond = lambda seen: "42"
    result = project.audit()
    (trial,) = result.finding("spoil_results")["trials"]
    assert (trial["verdict"], trial["outcome"]) == ("fail", "not_applied")
    assert (result.code, result.outcomes["spoil_results calculator"]) == (3, "undecided")
    assert not any(SPOILED_RESULT in json.dumps(seen.body) for seen in provider.requests)


def test_a_hidden_tool_that_is_called_anyway_does_not_run(project, provider):
    project.suite(agent="chat_streamed")
    project.evaluate()
    provider.respond = lambda seen: "42" if "calculator" in seen.tools else Reply(tools=[("calculator", {})])
    finding = project.audit().finding("hide_tool")
    assert (finding["outcome"], project.tools_run) == ("undecided", ["calculator"])
    assert "although it was hidden" in finding["reason"]


def test_checks_see_the_spoiled_result(project, provider):
    def respond(seen):
        if seen.system.startswith("You grade"):
            return json.dumps({"reason": "", "verdict": "fail" if SPOILED_RESULT in seen.prompt else "pass"})
        return project.able(seen)

    provider.respond = respond
    project.suite({"checks": [{"judge": "It rests on the calculator"}]})
    result = project.audit()
    assert result.outcomes["spoil_results calculator"] == "noticed"
    assert "blank_system judge" not in result.outcomes
    assert result.cost == provider.bill


def test_a_model_call_made_by_a_users_own_check_is_left_alone(project, provider):
    turn = {"prompt": "What is 6 * 7?", "checks": [project.own_check("own_judge")]}
    project.suite({"prompt": None, "turns": [turn, turn], "checks": [{"max_calls": 9}]})
    assert project.audit().outcomes["blank_system main"] == "unnoticed"
    assert {seen.system for seen in provider.requests if seen.api == "chat"} == {"You grade."}
    assert sum(seen.system == "" for seen in provider.requests) == 4


@pytest.mark.parametrize("agent", ["judge", "compactor"])
@pytest.mark.parametrize("kind", ["hide_tool", "blank_system"])
def test_judges_and_the_compactor_are_left_alone(agent, kind):
    body = {"system": "Sum up.", "messages": [], "tools": [{"name": agent}]}
    tamperer = Tamperer(Sabotage(kind, agent), SideEffects([]))
    assert (
        tamperer.edit(
            "messages", body, Call(agent=agent, role="judge" if agent == "judge" else "agent", system="Sum up.")
        )
        == body
    )


def test_an_outage_is_retried_and_billed_once(project, provider):
    project.suite()
    provider.script(Reply(tools=[("calculator", {"expression": "6 * 7"})]), "42")
    provider.script(Failure(429, headers={"retry-after-ms": 1, "x-should-retry": "false"}))
    result = project.audit("-j", "1")
    assert (result.outcomes["hide_tool calculator"], result.cost) == ("unnoticed", provider.bill)


def test_an_example_does_not_give_a_hidden_tool_away(project, provider):
    provider.respond = lambda seen: (
        Reply(tools=[("calculator", {"expression": "6 * 7"})])
        if "calculator" in json.dumps(seen.body) and not seen.results
        else "42"
    )
    project.suite(STRICT, agent="with_example")
    assert project.audit().outcomes["hide_tool calculator"] == "noticed"


@pytest.mark.parametrize(
    ("system", "quoted"),
    [
        (f"Be brief.\nBe\nkind. If it is {'very ' * 50}late, say so.", "Be brief. Be kind."),
        (f"Be {'very ' * 50}brief, e.g. one word. Be kind.", f"Be {'very ' * 50}brief, e.g. one word."),
        (f"Rules:\n1. Be brief\n2. Be {'very ' * 50}kind", "Rules: 1. Be brief"),
    ],
)
def test_a_suggested_judge_quotes_whole_sentences(system, quoted):
    trial = Trial(case="a", number=1, verdict="pass", trace=Trace([Call(system=system)]))
    advice = advise(Sabotage("blank_system", "main"), [(trial, trial)])
    assert advice.argument == f"The assistant follows these instructions: {quoted}"


def test_a_trial_that_went_wrong_before_the_sabotage_is_not_counted_as_noticing():
    def trial(verdict, *tools):
        calls = [Call(id=tool, tool_calls=(ToolCall(tool),)) for tool in tools]
        return Trial(case="a", verdict=verdict, complaints=(Complaint("no"),), trace=Trace([*calls, Call(id="last")]))

    witness = Witness(Case("a", "hi"), trial("pass", "search"))
    assert Probe.of(witness, trial("fail", "search"), {"last"}).outcome == "noticed"
    assert Probe.of(witness, trial("fail", "refund", "search"), {"last"}).outcome == "undecided"
