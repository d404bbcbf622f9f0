"""What the built-in agent, the compactor and the judge send is of the types that the vendors' own clients declare."""

from collections.abc import Iterable, Mapping
from functools import cache
from types import UnionType
from typing import Annotated, Any, Literal, Required, Union, get_args, get_origin

import pytest
from support.provider import Reply
from typing_extensions import get_type_hints, is_typeddict

from taximeter import Agent, Case, ToolCall, Turn, evaluate, expect_judge


@cache
def fields_of(typed_dict):
    return get_type_hints(typed_dict, include_extras=True)


def fits(value, kind):
    """Stricter than pydantic, which ignores unknown keys and does not look inside an `Iterable`."""
    origin, members = get_origin(kind) or kind, get_args(kind)
    if origin in (Required, Annotated):
        return fits(value, members[0])
    if origin in (Union, UnionType):
        return any(fits(value, member) for member in members)
    if origin is Literal:
        return value in members
    if is_typeddict(origin):
        return isinstance(value, dict) and fits_fields(value, fields_of(origin))
    if origin in (Any, object):
        return True
    if not isinstance(origin, type):
        return False
    if members and issubclass(origin, Mapping):
        return isinstance(value, dict) and all(fits(each, members[1]) for each in value.values())
    if members and (issubclass(origin, Iterable) or origin.__name__ == "SequenceNotStr"):
        return isinstance(value, list) and all(fits(each, members[0]) for each in value)
    return isinstance(value, origin)


def fits_fields(value, fields):
    required = {name for name, field in fields.items() if get_origin(field) is Required}
    return required <= set(value) <= set(fields) and all(fits(each, fields[name]) for name, each in value.items())


def check_typed_dict(seen):
    from anthropic.types.message_create_params import MessageCreateParamsNonStreaming
    from openai.types.chat.completion_create_params import CompletionCreateParamsNonStreaming
    from openai.types.responses.response_create_params import ResponseCreateParamsNonStreaming

    kind = {
        "messages": MessageCreateParamsNonStreaming,
        "chat": CompletionCreateParamsNonStreaming,
        "responses": ResponseCreateParamsNonStreaming,
    }[seen.api]
    assert fits(seen.body, kind), seen.body
    history = "input" if seen.api == "responses" else "messages"
    assert not fits(seen.body | {history: [seen.body[history][-1] | {"unknown": 1}]}, kind)


def check_gemini(seen):
    from google.genai import types

    body = dict(seen.body)
    for content in body.pop("contents"):
        types.Content.model_validate(content)
    types.GenerateContentConfig.model_validate(body.pop("generationConfig") | body)


def check_converse(seen):
    from botocore.validate import validate_parameters

    validate_parameters(seen.body | {"modelId": seen.model}, converse_shape())


@cache
def converse_shape():
    import botocore.session

    return botocore.session.Session().get_service_model("bedrock-runtime").operation_model("Converse").input_shape


def route(stop: tuple[str, int]) -> str:
    return stop[0]


@pytest.mark.parametrize(
    ("model", "thinking", "check"),
    [
        ("anthropic:claude-opus-5-5", "Hm.", check_typed_dict),
        ("openai:gpt-5.4-mini", "", check_typed_dict),
        ("openai:gpt-5.6-sol", "Hm.", check_typed_dict),
        ("gemini:gemini-3.5-flash", "Hm.", check_gemini),
        ("bedrock:global.anthropic.claude-haiku-4-5-20251001-v1:0", "Hm.", check_converse),
    ],
)
def test_every_request_of_a_trial_is_well_typed(provider, model, thinking, check):
    example = ("Where?", [ToolCall("route", {"stop": ["Oslo", 1]}, result="Oslo")], "Oslo.")
    agent = Agent(model, system="Help.", tools=[route], examples=[example], compact_at=2000)
    provider.script(
        Reply("Looking.", [("route", {"stop": ["Bergen", 2]}), ("route", {})], thinking=thinking),
        Reply("Bergen.", thinking=thinking, input_tokens=5000),
        "The summary.",
        "Goodbye.",
        '{"reason": "It is.", "verdict": "pass"}',
    )
    case = Case("trip", turns=[Turn("Where?"), Turn("Thanks")], checks=[expect_judge("It is polite", model)])
    assert (evaluate(agent, [case], store="off").verdict, len(provider.requests)) == ("pass", 5)
    for seen in provider.requests:
        check(seen)
