"""The built-in agent, the compactor and the judge on Gemini and Bedrock."""

import json
import os
import sys
import time

import httpx2
import pytest
from support.agents import assistant, calculator
from support.provider import BEDROCK_TOKEN, GREETING, VERTEX_TOKEN, Drop, Failure, Reply

from taximeter import Agent, AgentError, Case, ToolCall, UsageError, evaluate, expect_judge, expect_tool_call, meter
from taximeter.models import bedrock, cloud, gemini

GEMINI = "gemini:gemini-3.5-flash"
CLAUDE = "bedrock:us.anthropic.claude-haiku-4-5-20251001-v1:0"
CALCULATION = ("calculator", {"expression": "6 * 7"})


class Token:
    """Stands for Google's application default credentials."""

    valid = False

    def refresh(self, request):
        self.valid = True

    def apply(self, headers):
        headers["authorization"] = f"Bearer {VERTEX_TOKEN if self.valid else 'expired'}"


@pytest.fixture(autouse=True)
def no_lookups_or_pauses(monkeypatch):
    monkeypatch.setattr("google.auth.default", lambda scopes: (Token(), None))
    monkeypatch.setattr(cloud, "_PAUSES", (0, 0))
    yield
    gemini._credentials_for.cache_clear()
    bedrock._session_for.cache_clear()


@pytest.fixture(params=["ai studio", "vertex", "vertex by key", "signed", "bearer"])
def model(request, provider, monkeypatch):
    provider.verify_signatures = True
    variables = {
        "vertex": {"GOOGLE_GENAI_USE_VERTEXAI": "True", "GOOGLE_CLOUD_PROJECT": "p", "GOOGLE_CLOUD_LOCATION": "global"},
        "vertex by key": {"GOOGLE_GENAI_USE_VERTEXAI": "1"},
        "bearer": {"AWS_BEARER_TOKEN_BEDROCK": BEDROCK_TOKEN, "AWS_ACCESS_KEY_ID": ""},
    }
    for name, value in variables.get(request.param, {}).items():
        monkeypatch.setenv(name, value)
    return {"signed": CLAUDE, "bearer": "bedrock:amazon.nova-lite-v1:0"}.get(request.param, GEMINI)


@pytest.mark.parametrize("streamed", [False, True])
def test_tools_thinking_examples_and_subagents(provider, model, streamed):
    provider.script(Reply("Both.", [CALCULATION, ("calculator", {})], thinking="A sum."))
    example = ("2*3?", [ToolCall("calculator", {"expression": "2*3"}, result="6")], "6")
    agent, pieces = assistant(model, examples=[example]), []
    with meter() as trace:
        reply = agent.send("Twice", on_text=pieces.append if streamed else None)
        assert "Okonkwo" in agent.send("Who founded Nimbus Labs?")
    assert reply.startswith("42\nError: invalid arguments")
    assert "".join(pieces) == (f"Both.{reply}" if streamed else "")
    assert [call.agent for call in trace] == ["main", "main", "main", "researcher", "researcher", "main"]
    assert [call.is_error for call in trace.tool_calls[:2]] == [False, True]
    assert trace.cost.dollars == provider.bill


def test_a_compacted_and_judged_trial_replays_with_no_cloud_settings(provider, model, monkeypatch, tmp_path):
    steps = [Reply(tools=[CALCULATION]), Reply(tools=[CALCULATION], input_tokens=5000), "The summary.", "42"]
    provider.script(*steps, '{"reason": "It is.", "verdict": "pass"}')
    agent = Agent(model, tools=[calculator], compact_at=2000)
    cases = [Case("sum", "hi", [expect_tool_call("calculator", times=2), expect_judge("It is a number", model)])]
    assert evaluate(agent, cases, record=tmp_path).verdict == "pass"
    for name in os.environ:
        if name.startswith(("GOOGLE_", "GEMINI_", "AWS_REGION", "AWS_DEFAULT", "AWS_ACCESS", "AWS_BEARER")):
            monkeypatch.delenv(name)
    [trial] = evaluate(agent, cases, replay=tmp_path).trials
    assert (trial.verdict, len(provider.requests)) == ("pass", 5)
    assert [call.agent for call in trial.trace] == ["main", "main", "compactor", "main", "judge"]


@pytest.mark.parametrize("model", [GEMINI, CLAUDE])
def test_a_replay_miss_sends_nothing(provider, model, tmp_path):
    cases = [Case("sum", "What is 6 * 7?", [expect_tool_call("calculator")])]
    evaluate(Agent("openai:gpt-5.4-mini", tools=[calculator]), cases, record=tmp_path)
    [trial] = evaluate(Agent(model, tools=[calculator]), cases, replay=tmp_path).trials
    assert (trial.verdict, len(provider.requests)) == ("error", 2)
    assert trial.complaints[0].startswith("replay miss")


def test_an_edited_request_is_still_accepted(provider, model):
    results = {"calculator": {"returns": "43"}}
    case = Case("sum", "What is 6 * 7?", [expect_tool_call("calculator")], tool_results=results)
    [trial] = evaluate(Agent(model, tools=[calculator]), [case]).trials
    assert (trial.verdict, trial.turns[0].reply) == ("pass", "43")


def test_each_cloud_gets_its_own_path(provider, model):
    Agent(model).send("hi")
    [seen] = provider.requests
    start = {"gemini": "/v1beta/models/", "bedrock": "/model/", "vertex": "/v1beta1/"}[seen.host]
    assert seen.path.startswith(start)
    assert (seen.host == "vertex") == ("GOOGLE_GENAI_USE_VERTEXAI" in os.environ)
    assert ("/projects/p/locations/global/" in seen.path) == ("GOOGLE_CLOUD_PROJECT" in os.environ)


@pytest.mark.parametrize("model", [GEMINI, CLAUDE])
def test_a_busy_host_is_asked_three_times_and_a_refusing_one_once(provider, model):
    provider.script(Drop(), Failure(503), GREETING, *[Failure(500, "Down.")] * 3, Failure(400, "No."))
    assert Agent(model).send("hi") == GREETING
    for message in r"failed \(500\): Down", r"refused the request \(400\): No":
        with pytest.raises(AgentError, match=message):
            Agent(model).send("hi")
    assert len(provider.requests) == 7


def test_the_wait_that_gemini_asks_for_in_the_body_is_kept(provider):
    provider.script(Failure(429, retry_delay=0.2))
    began = time.monotonic()
    assert Agent(GEMINI).send("hi") == GREETING
    assert time.monotonic() - began >= 0.2


@pytest.mark.parametrize("model", [GEMINI, CLAUDE])
@pytest.mark.parametrize("damage", [{"cut": True}, {"error": Failure(503, "Overloaded.")}])
def test_half_a_stream_is_no_reply(provider, model, damage):
    provider.script(Reply("One two three", **damage))
    with pytest.raises(AgentError, match="broke off"):
        Agent(model).send("hi", on_text=lambda text: None)


def test_settings_add_to_the_token_limit(provider):
    Agent(GEMINI, settings={"generationConfig": {"seed": 1}}).send("hi")
    assert provider.requests[0].body["generationConfig"] == {"maxOutputTokens": 4096, "seed": 1}


def test_thinking_on_bedrock_survives_a_compaction(provider):
    step = {"tools": [CALCULATION], "thinking": "A sum."}
    provider.script(Reply(**step), Reply(**step, input_tokens=5000), "The summary.", Reply(**step), "Done.")
    assert Agent("bedrock:global.anthropic.claude-opus-5-5", tools=[calculator], compact_at=2000).send("hi") == "Done."
    assert (len(provider.requests), json.dumps(provider.requests[-1].body).count("reasoningText")) == (5, 1)


@pytest.mark.parametrize(
    ("model", "variables", "absent", "message"),
    [
        (GEMINI, {"GEMINI_API_KEY": ""}, "", "needs GEMINI_API_KEY"),
        (GEMINI, {"GOOGLE_GENAI_USE_VERTEXAI": "1", "GEMINI_API_KEY": ""}, "", "needs GOOGLE_CLOUD_PROJECT"),
        (GEMINI, {"GOOGLE_GENAI_USE_VERTEXAI": "1", "GOOGLE_CLOUD_PROJECT": "p"}, "google.auth.exceptions", "vertex]"),
        (CLAUDE, {"AWS_ACCESS_KEY_ID": ""}, "", "needs AWS_BEARER_TOKEN_BEDROCK, or AWS credentials"),
        (CLAUDE, {"AWS_PROFILE": "nobody", "AWS_ACCESS_KEY_ID": ""}, "", "cannot use your AWS credentials"),
        (CLAUDE, {"AWS_REGION": "us east"}, "", "needs AWS_REGION"),
        (CLAUDE, {}, "botocore.session", "bedrock]"),
    ],
)
def test_what_is_missing_is_named_before_anything_is_sent(provider, monkeypatch, model, variables, absent, message):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    if absent:
        monkeypatch.setitem(sys.modules, absent, None)
    with pytest.raises(UsageError, match=message):
        evaluate(Agent(model), [Case("sum", "hi", [expect_tool_call("calculator")])])
    assert provider.requests == []


def test_a_connection_error_with_no_message_is_named(provider, monkeypatch):
    async def time_out(*arguments):
        raise httpx2.ConnectTimeout("")

    monkeypatch.setattr(cloud.CloudModel, "_post", time_out)
    with pytest.raises(AgentError, match=r"cannot reach gemini:\S+ ConnectTimeout$"):
        Agent(GEMINI).send("Hi")
