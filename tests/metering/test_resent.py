"""A request that resends a history must read exactly as it would on its own."""

import json
import random

import pytest
from support.wire_forms import conversation

from taximeter import redaction
from taximeter.metering.limits import RunLimits
from taximeter.metering.outgoing import Outgoing
from taximeter.metering.resent import RecentBodies
from taximeter.metering.trial_meter import TrialMeter
from taximeter.wire.apis.registry import APIS
from taximeter.wire.requests import read_request
from taximeter.wire.shapes import Endpoint

CONVERSATIONS = ["messages", "chat", "responses", "gemini", "converse", "ollama", "cohere"]
FIRST = b'{"model":"m","messages":[{"role":"user","content":"Caf\xc3\xa9 ]"}],"tools":[{"name":"a"}]}'
ADDED = b',{"role":"assistant","content":"Yes?"},{"role":"user","content":"Go on."}'


def longer(content, added=ADDED):
    return content.replace(b'],"tools"', added + b'],"tools"')


def sent(bodies, content):
    body = bodies.parse(content)
    return body, bodies.search(body)


def read(meter, api, body):
    parsed, _ = sent(meter.bodies, json.dumps(body).encode())
    return meter.read_prompt(Outgoing(Endpoint(api), "POST", "http://127.0.0.1/", {}, parsed.value, 0, False))


def grown(api):
    """A request, the same with its turn of tool calls and results once more, and the name of their history."""
    body, key = {"model": "m", **conversation(api)}, APIS[api].history_key
    turn = body[key][2 if body[key][0].get("role") == "system" else 1 :]
    return body, {**body, key: body[key] + turn}, key


def test_only_what_is_added_is_parsed():
    bodies = RecentBodies()
    first, _ = sent(bodies, FIRST)
    sent(bodies, b'{"messages":[{"role":"user","content":"A subagent\'s task."}]}')
    second, _ = sent(bodies, longer(FIRST))
    third, _ = sent(bodies, longer(longer(FIRST)))
    assert third.value == json.loads(third.content)
    assert second.added == third.added == ADDED + b"]"
    assert third.value["messages"][0] is first.value["messages"][0]
    assert first.value == json.loads(FIRST)


def test_another_trial_shares_all_but_the_history():
    first, _ = sent(RecentBodies(), FIRST)
    second, _ = sent(RecentBodies(), FIRST.replace(b"Caf", b"Th"))
    assert second.value == json.loads(second.content)
    assert second.value["tools"] is first.value["tools"]


def test_a_history_whose_last_items_change_is_parsed_from_there():
    bodies, marked = RecentBodies(), ADDED.replace(b'"Go on."', b'"Go on.","cache_control":{"type":"ephemeral"}')
    sent(bodies, FIRST)
    second, _ = sent(bodies, longer(FIRST, marked))
    third, _ = sent(bodies, longer(FIRST, ADDED + marked))
    assert third.value == json.loads(third.content)
    assert third.value["messages"][1] is second.value["messages"][1]
    assert b"Yes?" not in third.added.partition(b"Go on.")[0]


def test_any_edit_of_the_bytes_parses_as_it_would_alone():
    rng, whole = random.Random(0), longer(FIRST)
    edits = [longer(FIRST, added) for added in (b",", b", ", b',1],"x":[2', b",,1", b",1,", b",\xff", b',"\x00"')]
    edits += [whole + b"}", b"\xef\xbb\xbf" + whole, whole[:-1] + b',"messages":[]}', b"{}", b"[]", b"", b',"a":1}']
    for at in range(len(whole)):
        edits += [whole[:at] + bytes([rng.choice(b'x1,]}" \\')]) + whole[at + width :] for width in (0, 1)]
    for content in edits:
        try:
            expected = json.loads(content)
        except ValueError:
            expected = None
        for before in ([], [FIRST], [FIRST, whole], [FIRST, longer(whole)]):
            bodies = RecentBodies()
            for each in before:
                sent(bodies, each)
            assert bodies.parse(content).value == expected, content


def test_a_key_is_found_in_the_new_part_in_an_edited_part_and_when_it_is_resent():
    key = b"sk-ant-resent-0123456789"
    for content in longer(FIRST, ADDED.replace(b"Go on.", key)), longer(FIRST.replace(b"Caf", key)):
        bodies = RecentBodies()
        assert [sent(bodies, each)[1] for each in (FIRST, content, longer(content))] == [False, True, True]


def test_a_key_outside_the_history_is_found_in_every_trial():
    content = FIRST.replace(b'"a"', b'"sk-ant-resent-0123456789"')
    assert [sent(RecentBodies(), each)[1] for each in (content, content, longer(content))] == [True] * 3


@pytest.mark.parametrize("from_request", [False, True])
def test_a_secret_that_is_learned_later_is_found_in_the_old_part(from_request):
    secret, bodies = f"learned-later-4711-{from_request}", RecentBodies()
    first = FIRST.replace(b"Caf", secret.encode())
    assert not sent(bodies, first)[1]
    redaction.learn(secret, from_request=from_request)
    assert sent(bodies, longer(first))[1]


def test_a_secret_that_is_learned_later_is_found_in_the_tools_of_another_trial():
    content = FIRST.replace(b'"a"', b'"learned-later-in-a-tool-4711"')
    assert not sent(RecentBodies(), content)[1]
    redaction.learn("learned-later-in-a-tool-4711")
    assert sent(RecentBodies(), content)[1]


@pytest.mark.parametrize("api", CONVERSATIONS)
def test_only_the_new_turn_is_read(api, monkeypatch):
    (first, second, _), meter = grown(api), TrialMeter(RunLimits())
    expected = read_request(api, second)
    read(meter, api, first)
    monkeypatch.setattr("taximeter.wire.requests._tools", None)  # Only a whole reading needs it.
    assert read(meter, api, second) == expected


@pytest.mark.parametrize("api", CONVERSATIONS)
@pytest.mark.parametrize(("old", "new"), [("Add.", "Sub."), ("one", "uno"), ("brief", "terse"), ("find", "seek")])
def test_an_edited_request_is_read_as_it_is_now(api, old, new):
    (first, second, _), meter = grown(api), TrialMeter(RunLimits())
    edited = json.loads(json.dumps(second).replace(old, new, 1))
    read(meter, api, first)
    assert read(meter, api, edited) == read_request(api, edited) != read_request(api, second)


@pytest.mark.parametrize("api", CONVERSATIONS)
def test_a_history_that_gains_and_loses_any_items_reads_as_it_would_alone(api):
    rng, (body, _, key) = random.Random(1), grown(api)
    marked = {"type": "text", "text": "Keep this.", "cache_control": {"type": "ephemeral"}}
    hosted = {"type": "shell_call", "call_id": "c1", "environment": {"type": "container_reference"}}
    others = [{"role": "system", "content": ""}, {"role": "assistant", "content": "<think>Hm.</think>So."}]
    items = [*body[key] * 3, *others, {"role": "user", "content": [marked]}, {"type": "reasoning"}, hosted]
    for _ in range(40):
        meter, history = TrialMeter(RunLimits()), []
        for _ in range(8):
            history = history[: len(history) - rng.randint(0, 2)] + rng.choices(items, k=rng.randint(1, 4))
            assert read(meter, api, {**body, key: history}) == read_request(api, {**body, key: history})


def test_a_cache_breakpoint_that_moves_on_does_not_make_the_history_new(monkeypatch):
    def request(turns):
        said = [{"role": role, "content": [{"type": "text", "text": role}]} for role in ["user", "assistant"] * turns]
        said[-2]["content"][0]["cache_control"] = {"type": "ephemeral"}
        return {"model": "m", "messages": said[:-1]}

    meter, expected = TrialMeter(RunLimits()), read_request("messages", request(5))
    for turns in (1, 2, 3, 4):
        read(meter, "messages", request(turns))
    monkeypatch.setattr("taximeter.wire.requests._tools", None)
    assert read(meter, "messages", request(5)) == expected
    assert [each.index for each in expected.cache_breakpoints] == [8]
