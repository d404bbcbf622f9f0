import pytest

from taximeter.records import Attachment, Message, ToolCall, ToolSpec
from taximeter.wire.requests import read_request

SCHEMA = {"type": "object"}
CACHED = {"cache_control": {"type": "ephemeral"}}
IDS = ("a", "b")
BODIES = {
    "messages": {
        "system": [{"type": "text", "text": "Be brief.", **CACHED}, {"type": "text", "text": "Be kind."}],
        "tools": [{"name": "add", "description": "Adds.", "input_schema": SCHEMA, **CACHED}],
        "messages": [
            {"role": "user", "content": [{"type": "text", "text": "Sum", **CACHED}]},
            {
                "role": "assistant",
                "content": [
                    {"type": "text", "text": "On it"},
                    *({"type": "tool_use", "id": each, "name": "add", "input": {"x": 1}} for each in IDS),
                ],
            },
            {
                "role": "user",
                "content": [
                    {"type": "tool_result", "tool_use_id": "a", "content": [{"type": "text", "text": "2"}], **CACHED},
                    {"type": "tool_result", "tool_use_id": "b", "content": "Error: no", "is_error": True},
                    {"type": "text", "text": "Thanks"},
                ],
            },
        ],
    },
    "chat": {
        "tools": [{"type": "function", "function": {"name": "add", "description": "Adds.", "parameters": SCHEMA}}],
        "messages": [
            {"role": "system", "content": "Be brief."},
            {"role": "developer", "content": "Be kind."},
            {"role": "user", "content": "Sum"},
            {
                "role": "assistant",
                "content": "On it",
                "tool_calls": [{"id": each, "function": {"name": "add", "arguments": '{"x":1}'}} for each in IDS],
            },
            {"role": "tool", "tool_call_id": "a", "content": "2"},
            {"role": "tool", "tool_call_id": "b", "content": "Error: no"},
            {"role": "user", "content": "Thanks"},
        ],
    },
    "responses": {
        "instructions": "Be brief.",
        "tools": [{"type": "function", "name": "add", "description": "Adds.", "parameters": SCHEMA}],
        "input": [
            {"role": "developer", "content": "Be kind."},
            {"role": "user", "content": [{"type": "input_text", "text": "Sum"}]},
            {"type": "reasoning", "summary": []},
            {"role": "assistant", "content": "On it"},
            *({"type": "function_call", "call_id": each, "name": "add", "arguments": '{"x": 1}'} for each in IDS),
            {"type": "function_call_output", "call_id": "a", "output": "2"},
            {"type": "function_call_output", "call_id": "b", "output": "Error: no"},
            {"type": "message", "role": "user", "content": "Thanks"},
        ],
    },
}


def tool_message(content):
    return read_request("chat", {"messages": [{"role": "tool", "tool_call_id": "a", "content": content}]}).messages[0]


@pytest.mark.parametrize("api", BODIES)
def test_one_conversation_reads_the_same_in_every_api(api):
    prompt = read_request(api, {"model": "m", "stream": True, **BODIES[api]})
    assert (prompt.model, prompt.system) == ("m", "Be brief.\n\nBe kind.")
    assert (prompt.tools, prompt.settings) == ((ToolSpec("add", "Adds.", SCHEMA),), {"model": "m", "stream": True})
    assert prompt.messages == (
        Message("user", "Sum"),
        Message("assistant", "On it", tuple(ToolCall("add", {"x": 1}, each) for each in IDS)),
        Message("tool", "2", tool_call_id="a"),
        Message("tool", "Error: no", tool_call_id="b", is_error=True),
        Message("user", "Thanks"),
    )


def test_a_later_system_message_stays_in_the_conversation():
    prompt = read_request("chat", {"messages": [{"role": "user", "content": "a"}, {"role": "system", "content": "b"}]})
    assert (prompt.system, prompt.messages[1]) == ("", Message("system", "b"))


def test_a_plain_input_is_one_user_message():
    assert read_request("responses", {"input": "Hi"}).messages == (Message("user", "Hi"),)


def test_namespaced_and_built_in_tools_are_listed():
    tools = [
        {"type": "namespace", "name": "crm", "tools": [{"type": "function", "name": "find"}]},
        {"type": "web_search"},
    ]
    assert [tool.name for tool in read_request("responses", {"tools": tools}).tools] == ["find", "web_search"]


def test_a_legacy_function_result_belongs_to_its_call():
    history = [{"role": "assistant", "function_call": {"name": "add"}}, {"role": "function", "name": "add"}]
    call, result = read_request("chat", {"messages": history}).messages
    assert call.tool_calls[0].id == result.tool_call_id == "add"


@pytest.mark.parametrize(
    ("written", "read"), [("", {}), ("{oops", "{oops"), ('{"x": NaN}', '{"x": NaN}'), ("[1]", [1])]
)
def test_arguments_that_are_not_json_stay_text(written, read):
    prompt = read_request("responses", {"input": [{"type": "function_call", "name": "f", "arguments": written}]})
    assert prompt.messages[0].tool_calls[0].arguments == read


@pytest.mark.parametrize(
    ("part", "expected"),
    [
        ({"type": "image", "source": {"media_type": "image/png", "data": "AA"}}, Attachment("image/png", "AA")),
        ({"type": "image_url", "image_url": {"url": "data:image/png;base64,AA"}}, Attachment("image/png", "AA")),
        (
            {"type": "input_image", "image_url": "https://a.example/b"},
            Attachment("image/*", "https://a.example/b", False),
        ),
        ({"type": "input_audio", "input_audio": {"data": "AA", "format": "wav"}}, Attachment("audio/wav", "AA")),
        (
            {"type": "file", "file": {"file_data": "data:application/pdf;base64,AA"}},
            Attachment("application/pdf", "AA"),
        ),
        ({"type": "input_file", "file_id": "f1"}, Attachment("application/octet-stream", "f1", False)),
    ],
)
def test_media_become_attachments(part, expected):
    result = tool_message([{"type": "text", "text": "See"}, part])
    assert (result.text, result.attachments) == ("See", (expected,))


def test_a_result_saved_as_data_reads_as_json():
    assert tool_message([{"id": 1}]).text == '[{"id": 1}]'


@pytest.mark.parametrize(
    "text",
    [
        "Error: ZeroDivisionError('division by zero')\n Please fix your mistakes.",
        "Error invoking tool 'add' with kwargs {}",
        "Error executing tool add: no",
        "An error occurred while running the tool. Please try again. Error: no",
        "1 validation error\n\nFix the errors and try again.",
        "ValueError: no",
        '{"error": "not found"}',
        '{"error": {"code": 1}}',
    ],
)
def test_the_wording_of_a_failed_tool_is_recognised(text):
    assert tool_message(text).is_error


@pytest.mark.parametrize(
    "text",
    [
        "Errors are values.",
        "Error handling in Go",
        "The log says Error: disk full",
        '{"error": null, "rows": 3}',
        '{"error": "none"}',
        '{"mean": 4, "error": 0.2}',
        '{"log": {"error": "old"}}',
    ],
)
def test_a_result_that_only_mentions_errors_is_not_one(text):
    assert not tool_message(text).is_error


def test_where_the_api_has_a_flag_the_wording_is_not_consulted():
    content = [{"type": "tool_result", "tool_use_id": "a", "content": "Error: is how the line starts"}]
    assert not read_request("messages", {"messages": [{"role": "user", "content": content}]}).messages[0].is_error
