"""Which requests count as the same, and that the answers of every API can be had again."""

import gzip
import json
import os
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.agents import CALL_A, HAIKU, _client, ask, greetings, one_call, post
from support.provider import BEDROCK_TOKEN, COHERE_KEY, GEMINI_KEY, Failure

from taximeter import Case, evaluate, expect_reply_lacks, meter
from taximeter.metering.matching import RequestKeys
from taximeter.metering.scope import Scope, entered
from taximeter.records import Call, SavedResponse, TrialId
from taximeter.run.lifecycle import open_run
from taximeter.run.options import Options

CLAUDE_ON_BEDROCK = "/model/global.anthropic.claude-haiku-4-5-20251001-v1:0"
USER = [{"role": "user", "content": "hi"}]
GEMINI = {"contents": [{"role": "user", "parts": [{"text": "hi"}]}]}
CONVERSE = {"messages": [{"role": "user", "content": [{"text": "hi"}]}]}
INVOKE = {"anthropic_version": "bedrock-2023-05-31", "max_tokens": 99, "messages": USER}
REQUESTS = {
    "/v1beta/models/gemini-2.5-flash:generateContent": (GEMINI_KEY, GEMINI),
    "/v1beta/models/gemini-2.5-flash:streamGenerateContent": (GEMINI_KEY, GEMINI),
    "/v1beta/models/gemini-2.5-flash:streamGenerateContent?alt=sse": (GEMINI_KEY, GEMINI),
    f"{CLAUDE_ON_BEDROCK}/converse-stream": (BEDROCK_TOKEN, CONVERSE),
    f"{CLAUDE_ON_BEDROCK}/invoke-with-response-stream": (BEDROCK_TOKEN, INVOKE),
    "/model/cohere.embed-v4:0/invoke": (BEDROCK_TOKEN, {"texts": ["hi"], "input_type": "search_query"}),
    "/api/chat": ("", {"model": "qwen3", "messages": USER}),
    "/v2/chat": (COHERE_KEY, {"model": "command-a-03-2025", "messages": USER, "stream": True}),
}
AWS_SHAPED = "AKIAIOSFODNN7EXAMPLE"


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "cassettes"


def send(path):
    key, body = REQUESTS[path]
    url = os.environ["OLLAMA_HOST" if path == "/api/chat" else "ANTHROPIC_BASE_URL"] + path
    return _client().post(url, json=body, headers={"authorization": f"Bearer {key}".strip()}).raise_for_status()


def facts(run):
    return [(call.api, call.text, call.input_tokens, call.output_tokens, call.cost) for call in run.trials[0].trace]


def test_every_api_records_replays_and_resumes(provider, folder):
    received, cases = [], [Case("all", "hi", [lambda trace, reply: None])]

    def agent(prompt):
        received.append([send(path) for path in REQUESTS])
        return ask(prompt)

    provider.respond = lambda seen: Failure(401) if seen.route == "/v1/messages" else "Hello."
    assert evaluate(agent, cases).verdict == "error"
    provider.respond = lambda seen: "Hello."
    resumed = evaluate(agent, cases, resume=True, record=folder)
    replayed = evaluate(agent, cases, replay=folder)
    assert (resumed.verdict, replayed.verdict, provider.billed_calls) == ("pass", "pass", len(REQUESTS) + 1)
    assert facts(resumed) == facts(replayed) and all(tokens for _, _, tokens, _, _ in facts(replayed))
    # Cohere's embedding model has no listed price on Bedrock.
    assert replayed.cost.unknown == 1 and 0 < provider.bill - replayed.cost.dollars < Decimal("0.00001")
    for live, _, again in zip(*received, strict=True):
        is_json = live.headers["content-type"].startswith("application/json")
        assert (live.json() if is_json else live.content) == (again.json() if is_json else again.content)
    assert "base64" not in next(folder.glob("*.json")).read_text()


def test_a_response_that_the_release_saved_is_not_bought_again(provider):
    body = {"model": HAIKU, "max_tokens": 99, "messages": [{"role": "user", "content": "hi"}]}
    answer = post(body).content
    key = "e7972bb9bd2ecd94b83ab7e61c146766"  # The first release gave this request this key.
    trial_id = TrialId("case", 1)
    with open_run("eval", Options(store="off")) as run:
        run.unclaimed.inherit([], {trial_id: [(Call(cost=CALL_A), SavedResponse(key, "application/json", answer))]}, {})
        with entered(Scope(run.trial_meter(trial_id))):
            assert post(body).content == answer
    assert provider.billed_calls == 1


def with_results(order, session):
    calls = [{"type": "tool_use", "id": name, "name": "look", "input": {}} for name in "ab"]
    texts = {"a": "one", "b": json.dumps({"text": "two", "subAgentThreadId": f"thread-{session}"})}
    results = [{"type": "tool_result", "tool_use_id": name, "content": texts[name]} for name in order]
    messages = [*USER, {"role": "assistant", "content": calls}, {"role": "user", "content": results}]
    return lambda prompt: post({"messages": messages, "metadata": {"user_id": session}}).text


def test_session_ids_and_the_order_of_parallel_results_do_not_matter(provider, folder):
    evaluate(with_results("ab", "first"), greetings(1), record=folder, store="off")
    assert evaluate(with_results("ba", "second"), greetings(1), replay=folder, store="off").verdict == "pass"


def test_a_miss_names_every_field_that_differs(provider, folder):
    def agent(word):
        messages = [{"role": role, "content": word} for role in ["user", "assistant"] * 4 + ["user"]]
        return lambda prompt: post({"messages": messages, "system": word, "stop_sequences": [word]}).text

    evaluate(agent("old"), greetings(1), record=folder, store="off")
    [complaint] = evaluate(agent("new"), greetings(1), replay=folder, store="off").trials[0].complaints
    assert all(name in complaint for name in ("messages[0].content", "messages[].content", "system", "stop_sequences"))


def test_a_changed_body_misses_when_it_is_compressed(provider, folder):
    def agent(system):
        body = {"model": HAIKU, "max_tokens": 9, "system": system, "messages": USER}
        content = gzip.compress(json.dumps(body).encode())
        headers = {"x-api-key": os.environ["ANTHROPIC_API_KEY"], "content-encoding": "gzip", "anthropic-version": "1"}
        return lambda prompt: _client().post(f"{provider.url}/v1/messages", content=content, headers=headers).text

    cases = [Case("packed", "hi", [lambda trace, reply: None])]
    evaluate(agent("old"), cases, record=folder, store="off")
    assert not evaluate(agent("old"), cases, replay=folder, store="off").trials[0].complaints
    assert "replay miss" in evaluate(agent("new"), cases, replay=folder, store="off").trials[0].complaints[0]


TURNS = st.lists(st.sampled_from(["ab", "ba", "a", "question", "answer"]), min_size=1, max_size=5)


@given(st.lists(st.tuples(st.sampled_from(["Be kind.", "Be curt."]), TURNS), max_size=6))
def test_a_key_does_not_depend_on_the_requests_before_it(conversations):
    def messages(turn):
        if turn in ("question", "answer"):
            return [{"role": "user" if turn == "question" else "assistant", "content": turn}]
        calls = [{"id": name, "function": {"name": "look", "arguments": "{}"}} for name in "ab"]
        results = [{"role": "tool", "tool_call_id": name, "content": name} for name in turn]
        return [{"role": "assistant", "tool_calls": calls}, *results]

    keys = RequestKeys()
    for system, turns in conversations:
        history = [message for turn in turns for message in messages(turn)]
        for length in range(1, len(history) + 1):
            body = {"model": "m", "system": system, "messages": history[:length]}
            request = {"method": "POST", "path": "/v1/chat/completions", "body": body}
            assert keys.keyed(request) == (RequestKeys().keyed(request)[0], request)


def test_no_key_is_computed_when_nothing_could_use_it(provider, monkeypatch):
    monkeypatch.delattr(RequestKeys, "keyed")
    with meter() as trace:
        ask("hi")
    assert trace.cost.dollars == CALL_A


def test_a_leak_that_was_redacted_is_not_green_on_replay(provider, folder):
    provider.script(f"Use {AWS_SHAPED}.")
    cases = [Case("leak", "hi", [expect_reply_lacks("AKIA")])]
    live = evaluate(one_call, cases, record=folder, store="off")
    replayed = evaluate(one_call, cases, replay=folder, store="off")
    assert (live.verdict, replayed.verdict) == ("fail", "error")
    assert live.trials[0].trace[0].gaps == replayed.trials[0].trace[0].gaps == ("redacted",)


def test_a_stream_that_spells_out_a_key_says_why_it_will_miss(provider, folder):
    def agent(prompt):
        send(f"{CLAUDE_ON_BEDROCK}/invoke-with-response-stream")
        return "done"

    provider.script(f"Use {AWS_SHAPED}.")
    recorded = evaluate(agent, greetings(1), record=folder, store="off")
    assert any("a replay will miss 1 call" in note for note in recorded.notes)
    assert "spelled out a key" in evaluate(agent, greetings(1), replay=folder, store="off").trials[0].complaints[0]
    evaluate(agent, greetings(1), record=folder, store="off")
    assert evaluate(agent, greetings(1), replay=folder, store="off").verdict == "pass"


def test_a_wait_that_is_given_in_the_body_is_kept(provider):
    provider.script(Failure(429, retry_delay=0.4))
    run = evaluate(lambda prompt: send(next(iter(REQUESTS))).text, greetings(1), store="off")
    assert run.verdict == "pass" and run.trials[0].trace[-1].started_at - run.started_at >= 0.4


def test_a_wrong_address_is_explained_for_its_api(provider):
    provider.script(Failure(404, "Not Found"))
    run = evaluate(lambda prompt: send(next(iter(REQUESTS))).text, greetings(1), store="off")
    assert "GOOGLE_GEMINI_BASE_URL" in run.stop.message and "OPENAI" not in run.stop.message
