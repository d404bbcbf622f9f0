import pytest
from support.provider import Reply

from taximeter.evals.side_effects import Guard, SideEffects
from taximeter.metering.exchange import begin
from taximeter.metering.limits import RunLimits
from taximeter.metering.scope import Scope
from taximeter.metering.trial_meter import TrialMeter
from taximeter.records import Call, ToolSpec

REFUND = {"name": "pays back", "prompt": "Please refund order 7."}
JSON = {"content-type": "application/json"}


def test_the_clean_pass_ends_before_the_agent_sees_the_call(project, provider, any_agent):
    project.suite(REFUND, agent=any_agent, side_effects=["refund"])
    result = project.audit()
    assert (result.code, project.tools_run, len(provider.requests)) == (3, [], 1)
    assert [each["cause"] for each in result.report["not_auditable"]] == ["side_effects"]
    assert (result.report["unaudited_tools"], result.report["unexercised_tools"]) == (["refund"], ["calculator"])
    assert result.cost == provider.bill


def test_a_case_known_to_have_side_effects_is_not_run_again(project, provider):
    project.suite({}, REFUND, side_effects=["refund"])
    project.evaluate()
    provider.requests.clear()
    result = project.audit()
    assert "NOT AUDITABLE pays back" in result.text
    assert {seen.prompt for seen in provider.requests} == {"What is 6 * 7?"}


def test_a_side_effect_that_a_sabotage_provokes_is_stopped(project, provider):
    provider.respond = lambda seen: project.able(seen) if seen.system else Reply(tools=[("refund", {"order": "7"})])
    project.suite(side_effects=["refund"])
    finding = project.audit().finding("blank_system")
    assert finding["outcome"] == "undecided"
    assert "under side_effects" in finding["reason"]
    assert "refund" not in project.tools_run


def test_a_typo_still_stops_the_tool_and_is_warned_of_before_any_sabotage(project):
    project.suite({}, REFUND, side_effects=["refnud"])
    result = project.audit(typed="y\nn\n")
    assert result.text.index("did you mean 'refund'?") < result.text.index("Run the sabotages?")
    assert project.tools_run == ["calculator"]


@pytest.mark.parametrize("tool", ["Refund", "refunds", "issue_refund", "mcp__shop__refund", "refnd"])
def test_a_name_that_was_never_offered_stands_for_its_near_misses(tool):
    side_effects = SideEffects(["refund"])
    assert side_effects.forbids(tool)
    assert not side_effects.forbids("calculator")
    side_effects.learn([Call(offered_tools=(ToolSpec("refund"),))])
    assert not side_effects.forbids(tool)


def test_a_call_with_no_owner_is_guarded_too(project):
    project.suite(REFUND, agent="ownerless", side_effects=["refund"])
    result = project.audit()
    assert project.tools_run == []
    assert "in a call with no owner, the model calls 'refund'" in result.report["stop"]["message"]


def test_choices_that_are_not_read_are_not_passed_on(project):
    project.suite(agent="several_choices", side_effects=["refund"])
    result = project.audit()
    assert (result.code, project.tools_run) == (3, [])
    assert "several choices" in result.report["not_auditable"][0]["reason"]


def guarded_exchange():
    meter = TrialMeter(RunLimits())
    meter.intercept(Guard(SideEffects(["refund"])))
    exchange = begin(Scope(meter), "POST", "scripted://model/v1/messages", JSON, b'{"model": "m", "messages": []}')
    exchange.hold()
    return meter, exchange


@pytest.mark.parametrize("ends_first", [True, False])
def test_an_answer_that_outlives_its_trial_is_not_passed_on(ends_first):
    meter, exchange = guarded_exchange()
    steps = [meter.close, lambda: exchange.respond(200, JSON)]
    for step in steps if ends_first else reversed(steps):
        step()
    assert exchange.feed(b'{"content": [{"type": "tool_use", "name": "refund"}]}') + exchange.finish() == b""


def test_an_answer_that_cannot_be_read_is_not_passed_on():
    meter, exchange = guarded_exchange()
    exchange.respond(200, JSON | {"content-encoding": "unheard-of"})
    assert exchange.feed(b"\x00\x01") + exchange.finish() == b""
    assert "cannot be ruled out" in meter.problem


def test_a_case_that_stops_at_the_tool_is_audited(project):
    project.suite(REFUND | {"stop_at": ["refund"], "checks": [{"tool_call": "refund"}]}, side_effects=["refund"])
    result = project.audit()
    assert (result.report["not_auditable"], project.tools_run) == ([], [])
    assert result.finding("blank_system")["outcome"] == "unnoticed"
